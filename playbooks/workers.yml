---
- name: Set up the workers
  hosts: workers
  gather_facts: false
  # As root, which is what the user's own roles and their handlers expect.
  become: "{{ daskops_become }}"
  vars:
    # In check mode the service user may not exist yet.
    __service_user: "{{ 'root' if ansible_check_mode else daskops_user }}"
  roles:
    - role: system
      when: daskops_become
    - role: cluster
      become_user: "{{ __service_user }}"
    - role: watchdog
      when: daskops_instance_id != ''
      tags: needs_daskops_instance_id
    - role: supervisor
      become_user: "{{ __service_user }}"
    - role: conda
      become_user: "{{ __service_user }}"
      when: "'conda' not in daskops_skip"
  tasks:
    - name: See to NVIDIA's driver
      ansible.builtin.include_role:
        name: gpu_driver
      when: daskops_gpus > 0
      tags: needs_daskops_gpus

    # Before Dask, so that no task reaches a worker ahead of what they install.
    - name: Run the user's own roles
      ansible.builtin.include_tasks: tasks/own_roles.yml
      when: daskops_own_roles | length > 0
      tags: needs_daskops_own_roles

    - name: Run the workers
      ansible.builtin.import_role:
        name: dask_worker
      become_user: "{{ __service_user }}"
      become: "{{ daskops_become }}"
      when: "'dask' not in daskops_skip"

    - name: Close
      ansible.builtin.import_role:
        name: cluster
        tasks_from: fingerprint
      become_user: "{{ __service_user }}"
      become: "{{ daskops_become }}"
