---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  tasks:
    - name: The working driver was left alone
      ansible.builtin.stat:
        path: /etc/apt/sources.list.d/daskops-nvidia.list
      register: result
      failed_when: result.stat.exists
