---
daskops_prefix: /opt/daskops
daskops_node_dir: "{{ daskops_prefix }}/node"
daskops_become: true
daskops_user: daskops
daskops_workdir: /home/daskops
daskops_python: "{{ ansible_python_interpreter | default('/usr/bin/python3') }}"
daskops_address: "{{ ansible_host }}"
daskops_head_address: "{{ daskops_address }}"
daskops_instance_id: ""
daskops_gpus: 0
daskops_gpu_image: false
daskops_own_roles: []
daskops_skip: []
daskops_scheduler_port: 8786
daskops_share_port: 8790
daskops_source: ""
daskops_wait: 900
daskops_proxy: ""
daskops_secret_urls: []
