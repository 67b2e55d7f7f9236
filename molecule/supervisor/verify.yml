---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  tasks:
    - name: Kill supervisord
      ansible.builtin.command:
        argv:
          - pkill
          - -KILL
          - -f
          - supervisor[.]supervisord
      register: result
      changed_when: false
      failed_when: result.rc != 0

    - name: It comes back and answers
      ansible.builtin.command:
        argv:
          - /opt/daskops/node/bin/supervisorctl
          - pid
      register: result
      changed_when: false
      until: result.stdout is match("[0-9]+$")
      retries: 30
      delay: 1
