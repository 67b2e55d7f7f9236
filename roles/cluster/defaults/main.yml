---
cluster_environment: {}
cluster_dask_config: {}
cluster_record: {}
cluster_service_files: ""
cluster_inputs: ""
cluster_fingerprint: recorded
