---
- name: Remove daskops from machines that it did not launch
  hosts: all
  gather_facts: false
  become: "{{ daskops_become }}"
  tasks:
    - name: Remove each role's part
      ansible.builtin.include_role:
        name: "{{ __role }}"
        tasks_from: remove
      loop: "{{ ['supervisor', 'jupyter', 'cluster'] + (['system'] if daskops_become else []) }}"
      loop_control:
        loop_var: __role

    - name: Close
      ansible.builtin.import_tasks: tasks/done.yml
