---
- name: Prepare
  hosts: nodes
  gather_facts: false
  become: true
  tasks:
    - name: Stand in for a driver that works
      ansible.builtin.copy:
        dest: /usr/local/bin/nvidia-smi
        content: |
          #!/bin/sh
          echo "CUDA Version : 13.0"
          echo "Attached GPUs : 1"
        mode: "0755"
