"""OpenSSH: one set of options for probes, Ansible, tunnels and shells."""
