---
__jupyter_example: getting-started.ipynb

__jupyter_config:
  IdentityProvider:
    token: "{{ jupyter_token }}"
  ServerApp:
    ip: 127.0.0.1
    port: "{{ jupyter_port }}"
    port_retries: 0
    open_browser: false
    allow_root: "{{ daskops_user == 'root' }}"
    root_dir: "{{ daskops_workdir }}"
    # A login shell would lose the environment's PATH.
    terminado_settings: {shell_command: [bash]}
  LabApp:
    news_url: null
    check_for_updates_class: jupyterlab.NeverCheckForUpdate
