---
# Given any on its command line, the scheduler passes over those in its configuration.
__dask_scheduler_preloads: >-
  {{ [cluster_dask_config.distributed.scheduler.preload | default([])] | flatten
     | map('regex_replace', '\A', '--preload=') }}

__dask_scheduler_command:
  - scheduler
  - --protocol=tls
  - --host={{ daskops_address }}
  - --port={{ daskops_scheduler_port }}
  - --preload={{ daskops_node_dir }}/programs/scheduler/daskops_preload.py
  - --dashboard-address=127.0.0.1:{{ dask_scheduler_dashboard_port }}
