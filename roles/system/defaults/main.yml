---
system_login_user: "{{ ansible_user | default('root') }}"
system_systemd: true
system_needrestart: false
system_inherited_keys: false
system_cluster_id: ""
system_commands: []
