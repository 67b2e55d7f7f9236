---
- name: Restart processes that have stopped answering
  hosts: all
  gather_facts: false
  become: "{{ daskops_become }}"
  become_user: "{{ daskops_user }}"
  tasks:
    - name: Restart them
      ansible.builtin.import_role:
        name: supervisor
        tasks_from: restart

    - name: Close
      ansible.builtin.import_tasks: tasks/done.yml
