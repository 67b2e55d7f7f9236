---
- name: Serve and build the environment
  ansible.builtin.include_tasks: source.yml
  when: daskops_source == ''
  tags: needs_conda_lock

- name: Copy the environment
  conda_copy:
    id: "{{ conda_id }}"
    link: "{{ daskops_node_dir }}/env"
    address: "{{ daskops_address }}"
    downloads: "{{ __daskops_downloads }}"
  when: daskops_source != ''
  tags: needs_daskops_source
