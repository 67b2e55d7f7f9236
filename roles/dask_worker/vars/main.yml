---
__dask_worker_command:
  - worker
  - "{{ __daskops_scheduler }}"
  - --protocol=tls
  - --host={{ daskops_address }}
  - --nthreads={{ dask_worker_threads }}
  - --memory-limit={{ (1 / dask_worker_names | length) | round(4, 'floor') }}
  - --death-timeout=60
  - --no-dashboard
  # A worker opens an HTTP port even with no dashboard.
  - --dashboard-address=127.0.0.1:0
