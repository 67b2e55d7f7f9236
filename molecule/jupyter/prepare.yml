---
- name: Prepare
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  vars:
    conda_head_packages: true
  roles:
    - role: system
      become_user: root
    - cluster
    - supervisor
    - conda
