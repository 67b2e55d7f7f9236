---
# Settings are in .config/molecule/config.yml.
ansible:
  env:
    SCENARIO_HOSTS: head,worker
