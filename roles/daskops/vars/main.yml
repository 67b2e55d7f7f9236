---
# The service user's group holds only the login user. A login user's own group may hold anyone.
__daskops_prefix_mode: "{{ '0750' if daskops_become else '0700' }}"

__daskops_scratch_disk: /mnt/daskops-scratch

__daskops_downloads:
  prefix: "{{ daskops_prefix }}"
  source: "{{ daskops_source }}"
  port: "{{ daskops_share_port }}"
  certificates: "{{ daskops_node_dir }}/etc"
  wait: "{{ daskops_wait }}"
  proxy: "{{ daskops_proxy }}"
  secret_urls: "{{ daskops_secret_urls }}"

__daskops_head_host: "{{ '[%s]' % daskops_head_address if ':' in daskops_head_address else daskops_head_address }}"
__daskops_scheduler: tls://{{ __daskops_head_host }}:{{ daskops_scheduler_port }}

__daskops_dask:
  - "{{ daskops_node_dir }}/bin/activated"
  - python
  - "{{ daskops_node_dir }}/libexec/dask"

# A Dask service restarts when any of these differs from what it started with.
__daskops_service_inputs:
  - "{{ daskops_node_dir }}/env/.daskops/id"
  - "{{ daskops_node_dir }}/bin/activated"
  - "{{ daskops_node_dir }}/libexec/dask"
  - "{{ daskops_node_dir }}/etc/dask.yaml"
  - "{{ daskops_node_dir }}/etc/ca.pem"
  - "{{ daskops_node_dir }}/etc/cert.pem"
  - "{{ daskops_node_dir }}/etc/key.pem"
