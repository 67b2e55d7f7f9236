---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  become: true
  tasks:
    - name: The service user can write to the prefix
      ansible.builtin.command:
        argv:
          - runuser
          - -u
          - daskops
          - --
          - test
          - -w
          - /opt/daskops
      register: result
      changed_when: false
      failed_when: result.rc != 0

    - name: Other users cannot look into it
      ansible.builtin.command:
        argv:
          - runuser
          - -u
          - nobody
          - --
          - ls
          - /opt/daskops
      register: result
      changed_when: false
      failed_when: "'Permission denied' not in result.stderr"

    - name: The boot unit runs as the service user
      ansible.builtin.command:
        argv:
          - systemctl
          - show
          - daskops
          - --property=User
          - --value
      register: result
      changed_when: false
      failed_when: result.stdout != 'daskops'
