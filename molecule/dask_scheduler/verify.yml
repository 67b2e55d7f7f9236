---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  tasks:
    - name: A client connects over TLS
      ansible.builtin.command:
        argv:
          - /opt/daskops/node/bin/activated
          - python
          - -c
          - import distributed; print(distributed.Client().scheduler.address)
      register: result
      changed_when: false
      failed_when: result.stdout != 'tls://' ~ daskops_address ~ ':8786'
