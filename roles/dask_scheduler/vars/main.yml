---
__dask_scheduler_command:
  - scheduler
  - --protocol=tls
  - --host={{ daskops_address }}
  - --port={{ daskops_scheduler_port }}
  - --dashboard-address=127.0.0.1:{{ dask_scheduler_dashboard_port }}
