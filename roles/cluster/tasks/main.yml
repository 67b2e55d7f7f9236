---
- name: Write the cluster's certificates and settings
  cluster_node:
    path: "{{ daskops_node_dir }}"
    prefix_mode: "{{ __daskops_prefix_mode }}"
    instance_id: "{{ daskops_instance_id }}"
    workdir: "{{ daskops_workdir }}"
    files:
      cluster: "{{ cluster_name }} {{ cluster_id }}\n"
      bin/activated: "{{ lookup('ansible.builtin.template', 'activated.j2') }}"
      libexec/dask: "{{ lookup('ansible.builtin.file', 'dask_main.py', rstrip=false) }}"
      etc/dask.yaml: "{{ lookup('ansible.builtin.template', 'dask.yaml.j2') }}"
      etc/service-files: "{{ cluster_service_files }}"
      etc/ca.pem: "{{ cluster_certificates['ca.pem'] }}"
      etc/cert.pem: "{{ cluster_certificates['cert.pem'] }}"
      etc/key.pem: "{{ cluster_certificates['key.pem'] }}"

- name: Keep the record
  ansible.builtin.import_tasks: record.yml
