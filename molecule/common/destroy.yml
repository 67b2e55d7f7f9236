---
- name: Terminate the scenario's hosts
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Terminate them
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - "{{ playbook_dir }}/hosts.py"
          - "{{ molecule_ephemeral_directory }}"
      changed_when: true
