---
- name: Set up the workers
  hosts: workers
  gather_facts: false
  become: "{{ daskops_become }}"
  # In check mode the service user may not exist yet.
  become_user: "{{ 'root' if ansible_check_mode else daskops_user }}"
  roles:
    - role: system
      become_user: root
      when: daskops_become
    - cluster
    - role: watchdog
      become_user: root
      when: daskops_instance_id != ''
    - role: gpu_driver
      become_user: root
      when: daskops_gpus > 0
    - supervisor
    - conda
    - dask_worker
  post_tasks:
    - name: Close
      ansible.builtin.import_tasks: tasks/done.yml
