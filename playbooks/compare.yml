---
- name: Compare each node with what its last good run recorded
  hosts: all
  gather_facts: false
  become: "{{ daskops_become }}"
  become_user: "{{ daskops_user }}"
  vars:
    cluster_fingerprint: compared
  tasks:
    - name: Compare
      ansible.builtin.import_role:
        name: cluster
        tasks_from: fingerprint

    # The record is in no fingerprint, since it changes with every resize.
    - name: Keep the record
      ansible.builtin.import_role:
        name: cluster
        tasks_from: record
      when: __cluster_fingerprint is not changed
