---
__system_unit_files:
  systemd/system/daskops.service: "{{ lookup('ansible.builtin.template', 'daskops.service.j2') }}"
  daskops/scratch: "{{ lookup('ansible.builtin.template', 'scratch.j2') }}"

# Unattended upgrades would otherwise restart the cluster under its user.
__system_needrestart_files:
  needrestart/conf.d/daskops.conf: |
    # Managed by daskops
    $nrconf{override_rc}{qr(^daskops)} = 0;
