---
- name: Launch the scenario's hosts in the sandbox
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Launch them and write their inventory
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - "{{ playbook_dir }}/hosts.py"
          - "{{ molecule_ephemeral_directory }}"
          - "{{ lookup('ansible.builtin.env', 'SCENARIO_HOSTS') or 'head' }}"
      changed_when: true
