name: example
workers: 2
roles:
  - {path: roles/motd, vars: {motd_contact: the imaging lab}}
