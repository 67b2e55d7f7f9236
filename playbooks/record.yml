---
- name: Bring the head's copy of the spec up to date
  hosts: head
  gather_facts: false
  become: "{{ daskops_become }}"
  become_user: "{{ daskops_user }}"
  tasks:
    - name: Keep the record
      ansible.builtin.import_role:
        name: cluster
        tasks_from: record

    - name: Close
      ansible.builtin.import_tasks: tasks/done.yml
