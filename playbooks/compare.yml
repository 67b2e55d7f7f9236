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

    - name: End here
      ansible.builtin.meta: end_host
      when: __cluster_fingerprint is changed or __cluster_fingerprint.record_kept

    - name: Keep the record
      ansible.builtin.import_role:
        name: cluster
        tasks_from: record
