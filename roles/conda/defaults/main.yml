---
conda_lock: {}
conda_head_packages: true
conda_uploads: []
conda_indexes: {}
conda_record: ""
