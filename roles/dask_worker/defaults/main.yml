---
dask_worker_names: ["{{ inventory_hostname }}"]
dask_worker_threads: 0
dask_worker_arguments: []
