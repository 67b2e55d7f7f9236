---
__watchdog_settings:
  name: "{{ watchdog_name }}"
  instance_id: "{{ daskops_instance_id }}"
  node_dir: "{{ daskops_node_dir }}"
  head: "{{ daskops_address == daskops_head_address }}"
  head_address: "{{ daskops_head_address }}"
  port: "{{ watchdog_port }}"
  scheduler_port: "{{ daskops_scheduler_port }}"
  jupyter_port: "{{ watchdog_jupyter_port }}"
  idle_timeout: "{{ watchdog_idle_timeout }}"
  spot: "{{ watchdog_spot }}"
