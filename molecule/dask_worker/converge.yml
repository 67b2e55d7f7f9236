---
- name: Converge
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  vars:
    dask_worker_names: [first, second]
  roles:
    - dask_worker
