---
- name: Prepare
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  roles:
    - role: system
      become_user: root
    - cluster
