---
- name: Run the scheduler
  supervisor_program:
    node_dir: "{{ daskops_node_dir }}"
    name: scheduler
    command: "{{ __daskops_dask + __dask_scheduler_command + __dask_scheduler_preloads }}"
    files:
      daskops_preload.py: "{{ lookup('ansible.builtin.file', 'scheduler_preload.py', rstrip=false) }}"
    directory: "{{ daskops_workdir }}"
    inputs: "{{ __daskops_service_inputs }}"
