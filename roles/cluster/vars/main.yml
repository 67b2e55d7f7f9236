---
__cluster_identity:
  cert: "{{ daskops_node_dir }}/etc/cert.pem"
  key: "{{ daskops_node_dir }}/etc/key.pem"

# These come after the user's settings, which cannot turn TLS off.
__cluster_dask_config:
  scheduler-address: "{{ __daskops_scheduler }}"
  distributed:
    comm:
      require-encryption: true
      default-scheme: tls
      tls:
        ca-file: "{{ daskops_node_dir }}/etc/ca.pem"
        client: "{{ __cluster_identity }}"
        scheduler: "{{ __cluster_identity }}"
        worker: "{{ __cluster_identity }}"

__cluster_boot_state:
  systemd: [systemctl, show, "--property=ActiveState,UnitFileState", daskops, daskops-watchdog]
  cron: [crontab, -l]
  none: ["true"]
