---
- name: Restart frozen processes
  supervisor_frozen:
    node_dir: "{{ daskops_node_dir }}"
    processes: "{{ supervisor_frozen }}"
