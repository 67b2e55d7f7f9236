---
__image_cleanup_erased:
  - /etc/ssh/ssh_host_*
  - /root/.ssh/authorized_keys
  - /home/*/.ssh/authorized_keys
  - /root/.*_history
  - /home/*/.*_history
  - /root/.ansible
  - /home/*/.ansible
  - /var/lib/cloud/data
  - /var/lib/cloud/instance
  - /var/lib/cloud/instances
  - /var/lib/cloud/sem
  - /var/lib/dbus/machine-id
  - /var/lib/systemd/credential.secret
  - /var/lib/systemd/random-seed
  - /var/log/journal/*
  - "{{ daskops_prefix }}/node*"

# systemd gives each boot of the image a new id when this file exists and is empty.
__image_cleanup_emptied:
  - /etc/machine-id
  - /var/log/**/*
