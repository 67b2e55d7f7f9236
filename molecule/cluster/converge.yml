---
- name: Converge
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  vars:
    cluster_environment: {GREETING: "it's 100% $HOME"}
  roles:
    - cluster
