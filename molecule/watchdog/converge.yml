---
- name: Converge
  hosts: nodes
  gather_facts: false
  become: true
  roles:
    - watchdog
