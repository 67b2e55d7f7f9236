---
# Each worker is a process of supervisor's. Under one `dask worker --nworkers`, a worker that lost
# its connection would stay gone for as long as its siblings ran.
- name: Run the workers
  supervisor_program:
    node_dir: "{{ daskops_node_dir }}"
    name: worker
    command: "{{ __dask_worker_program + __dask_worker_command + dask_worker_arguments if dask_worker_names else [] }}"
    copies: "{{ dask_worker_names | map('regex_replace', '^', '--name=') }}"
    numbered: "{{ 'CUDA_VISIBLE_DEVICES' if daskops_gpus > 0 else omit }}"
    directory: "{{ daskops_workdir }}"
    inputs: "{{ __daskops_service_inputs }}"
    state: "{{ 'started' if dask_worker_names else 'absent' }}"
