---
- name: Converge
  hosts: nodes
  gather_facts: false
  become: true
  vars:
    daskops_gpus: 1
    gpu_driver_cuda: "12.9"
  roles:
    - gpu_driver
