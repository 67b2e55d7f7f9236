---
- name: Run JupyterLab
  supervisor_program:
    node_dir: "{{ daskops_node_dir }}"
    name: jupyter
    command:
      - "{{ daskops_node_dir }}/bin/activated"
      - env
      - JUPYTER_RUNTIME_DIR={{ daskops_node_dir }}/run/jupyter
      - jupyter-lab
      - --config={{ daskops_node_dir }}/programs/jupyter/config.json
    files:
      config.json: "{{ __jupyter_config | to_nice_json }}\n"
    directory: "{{ daskops_workdir }}"
    inputs: "{{ __daskops_service_inputs }}"
    state: "{{ 'started' if jupyter_enabled else 'absent' }}"
  register: __jupyter_program

# Only with a change to Jupyter itself, so that deleting the example is not drift.
- name: Add the example notebook # noqa: no-handler (a handler would run after the closing task)
  managed_files:
    folder: "{{ daskops_workdir }}"
    files: "{{ {__jupyter_example: lookup('ansible.builtin.file', __jupyter_example, rstrip=false)} }}"
    mode: "0644"
    replace: false
  when: jupyter_enabled and __jupyter_program is changed
