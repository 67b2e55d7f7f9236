---
__cluster_identity:
  cert: "{{ daskops_node_dir }}/etc/cert.pem"
  key: "{{ daskops_node_dir }}/etc/key.pem"

__cluster_host: "{{ '[' ~ cluster_head_address ~ ']' if ':' in cluster_head_address else cluster_head_address }}"

# These come after the user's settings, which cannot turn TLS off.
__cluster_dask_config:
  scheduler-address: tls://{{ __cluster_host }}:{{ daskops_scheduler_port }}
  distributed:
    comm:
      require-encryption: true
      default-scheme: tls
      tls:
        ca-file: "{{ daskops_node_dir }}/etc/ca.pem"
        client: "{{ __cluster_identity }}"
        scheduler: "{{ __cluster_identity }}"
        worker: "{{ __cluster_identity }}"
