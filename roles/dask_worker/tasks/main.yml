---
# Each worker is a process of supervisor's. Under one `dask worker --nworkers`, a worker that lost
# its connection would stay gone for as long as its siblings ran.
- name: Run the workers
  supervisor_program:
    node_dir: "{{ daskops_node_dir }}"
    name: worker
    command: "{{ __daskops_dask + __dask_worker_command + dask_worker_arguments if dask_worker_names else [] }}"
    copies: "{{ dask_worker_names | map('regex_replace', '^', '--name=') }}"
    directory: "{{ daskops_workdir }}"
    inputs: "{{ __daskops_service_inputs }}"
    state: "{{ 'started' if dask_worker_names else 'absent' }}"
