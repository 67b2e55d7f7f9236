---
__dask_worker_command:
  - "{{ daskops_node_dir }}/bin/activated"
  - dask
  - worker
  - --name={{ dask_worker_name }}
  - --protocol=tls
  - --host={{ daskops_address }}
  - --nworkers={{ dask_worker_processes }}
  - --nthreads={{ dask_worker_threads }}
  - --death-timeout=60
  - --no-dashboard
  # A worker opens an HTTP port even with no dashboard.
  - --dashboard-address=127.0.0.1:0
