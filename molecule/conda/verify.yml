---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  tasks:
    - name: Dask runs on the node that built it and on the node that copied it
      ansible.builtin.command:
        argv:
          - /opt/daskops/node/bin/activated
          - python
          - -c
          - import dask.bag as b; print(b.range(5, 1).sum().compute(scheduler="sync"))
      register: result
      changed_when: false
      failed_when: result.stdout != '10'
