---
__supervisor_home: "{{ daskops_prefix }}/tools/supervisor-{{ supervisor_wheel.version }}"
__supervisor_cron_name: daskops {{ daskops_node_dir }}
