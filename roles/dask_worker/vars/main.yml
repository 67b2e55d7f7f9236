---
__dask_worker_program: "{{ __daskops_dask + (['cuda', 'worker'] if daskops_gpus > 0 else ['worker']) }}"

__dask_worker_command:
  - "{{ __daskops_scheduler }}"
  - --protocol=tls
  - --host={{ daskops_address }}
  - --nthreads={{ dask_worker_threads }}
  - --memory-limit={{ (1 / dask_worker_names | length) | round(4, 'floor') }}
  - --death-timeout=60
  - --no-dashboard
  # A worker opens an HTTP port even with no dashboard.
  - --dashboard-address=127.0.0.1:0
