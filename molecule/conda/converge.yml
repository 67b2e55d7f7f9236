---
- name: Build
  hosts: head
  gather_facts: false
  become: true
  become_user: daskops
  roles:
    - conda

- name: Copy
  hosts: worker
  gather_facts: false
  become: true
  become_user: daskops
  roles:
    - conda
