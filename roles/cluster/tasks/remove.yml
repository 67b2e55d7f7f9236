---
- name: Remove the node's settings and software
  cluster_node:
    path: "{{ daskops_node_dir }}"
    workdir: "{{ daskops_workdir }}"
    state: absent
