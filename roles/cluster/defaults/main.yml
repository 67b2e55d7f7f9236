---
cluster_environment: {}
cluster_dask_config: {}
cluster_record: {}
