---
dask_scheduler_dashboard_port: 8787
