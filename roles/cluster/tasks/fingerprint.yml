---
- name: Take the node's fingerprint
  node_fingerprint:
    python: "{{ daskops_python }}"
    node_dir: "{{ daskops_node_dir }}"
    inputs: "{{ cluster_inputs }}"
    state: "{{ cluster_fingerprint }}"
    record: "{{ cluster_record }}"
    paths:
      - "{{ daskops_node_dir }}/bin"
      - "{{ daskops_node_dir }}/cluster"
      - "{{ daskops_node_dir }}/env"
      - "{{ daskops_node_dir }}/etc"
      - "{{ daskops_node_dir }}/instance-id"
      - "{{ daskops_node_dir }}/libexec"
      - "{{ daskops_node_dir }}/programs"
      - "{{ daskops_prefix }}/.daskops"
      - "{{ daskops_prefix }}/share"
      - "{{ daskops_prefix }}/tools"
      - /etc/daskops
      - /etc/needrestart/conf.d/daskops.conf
      - /etc/systemd/system/daskops-watchdog.service
      - /etc/systemd/system/daskops.service
      - /etc/systemd/system/multi-user.target.wants/daskops-watchdog.service
      - /etc/systemd/system/multi-user.target.wants/daskops.service
    folders:
      - "{{ daskops_node_dir }}"
      - "{{ daskops_node_dir }}/log"
      - "{{ daskops_node_dir }}/run"
      - "{{ daskops_node_dir }}/scratch/."
      - "{{ daskops_prefix }}"
      - "{{ daskops_prefix }}/envs"
      - "{{ daskops_workdir }}"
    commands:
      - [getent, passwd, "{{ daskops_user }}"]
      - [getent, group, "{{ daskops_user }}"]
      - "{{ __cluster_boot_state[supervisor_boot | default('none')] }}"
  register: __cluster_fingerprint
