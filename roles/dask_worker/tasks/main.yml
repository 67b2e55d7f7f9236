---
- name: Run the workers
  supervisor_program:
    node_dir: "{{ daskops_node_dir }}"
    name: worker
    command: "{{ __dask_worker_command + dask_worker_arguments }}"
    directory: "{{ daskops_workdir }}"
    inputs: "{{ __daskops_service_inputs }}"
    state: "{{ 'started' if dask_worker_enabled else 'absent' }}"
