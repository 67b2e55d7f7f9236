---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  become: true
  tasks:
    - name: No identity or secret is left
      ansible.builtin.command:
        argv:
          - find
          - /etc/ssh
          - /etc/machine-id
          - /home
          - /opt
          - /var/lib/cloud
          - -regex
          - '.*\(ssh_host_.*\|authorized_keys\|machine-id\|key.pem\|instances\)'
          - -size
          - "+0"
      register: result
      changed_when: false
      failed_when: result.rc != 0 or result.stdout != ''
