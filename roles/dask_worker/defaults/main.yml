---
dask_worker_enabled: true
dask_worker_name: "{{ inventory_hostname }}"
dask_worker_processes: 1
dask_worker_threads: 0
dask_worker_arguments: []
