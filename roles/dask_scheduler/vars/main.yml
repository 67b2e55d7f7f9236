---
__dask_scheduler_command:
  - scheduler
  - --protocol=tls
  - --host={{ daskops_address }}
  - --port={{ daskops_scheduler_port }}
  - --preload={{ daskops_node_dir }}/programs/scheduler/daskops_preload.py
  - --dashboard-address=127.0.0.1:{{ dask_scheduler_dashboard_port }}
