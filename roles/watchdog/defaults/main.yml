---
watchdog_name: "{{ inventory_hostname }}"
watchdog_idle_timeout: 3600
watchdog_max_lifetime: 0
watchdog_spot: false
watchdog_retire_script: ""
watchdog_port: 8791
watchdog_jupyter_port: 8888
