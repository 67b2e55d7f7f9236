---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  tasks:
    - name: The working driver was left alone
      ansible.builtin.slurp:
        src: /etc/apt/sources.list
      register: result
      failed_when: "'non-free' in result.content | b64decode"
