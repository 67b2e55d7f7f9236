---
- name: Converge
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  vars:
    jupyter_token: molecule-token
  roles:
    - jupyter
