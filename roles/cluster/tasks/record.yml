---
- name: Keep the cluster's record
  managed_files:
    folder: "{{ daskops_node_dir }}/record"
    files: "{{ cluster_record }}"
    mode: "0600"
  when: cluster_record | length > 0
  tags: needs_cluster_record
