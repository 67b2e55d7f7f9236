---
- name: Converge
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  roles:
    - dask_scheduler
