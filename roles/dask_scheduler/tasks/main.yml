---
- name: Run the scheduler
  supervisor_program:
    node_dir: "{{ daskops_node_dir }}"
    name: scheduler
    command:
      - "{{ daskops_node_dir }}/bin/activated"
      - dask
      - scheduler
      - --protocol=tls
      - --host={{ daskops_address }}
      - --port={{ daskops_scheduler_port }}
      - --dashboard-address=127.0.0.1:{{ dask_scheduler_dashboard_port }}
    directory: "{{ daskops_workdir }}"
    inputs: "{{ __daskops_service_inputs }}"
