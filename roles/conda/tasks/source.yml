---
# It starts before the build, so that other nodes can tell a slow build from a blocked port.
- name: Serve software to the other nodes
  supervisor_program:
    node_dir: "{{ daskops_node_dir }}"
    name: share
    command:
      - "{{ daskops_python }}"
      - -IS
      - "{{ daskops_node_dir }}/programs/share/share_server.py"
      - "{{ daskops_address }}"
      - "{{ daskops_share_port | string }}"
      - "{{ daskops_prefix }}/share"
      - "{{ daskops_node_dir }}/etc"
    files:
      share_server.py: "{{ lookup('ansible.builtin.file', role_path ~ '/module_utils/daskops_share.py', rstrip=false) }}"
    inputs: "{{ __daskops_service_inputs | select('search', '[.]pem$') }}"

- name: Install
  ansible.builtin.import_tasks: install.yml
  vars:
    __conda_link: "{{ daskops_node_dir }}/env"
