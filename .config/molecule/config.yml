---
prerun: false
dependency:
  enabled: false
ansible:
  cfg:
    defaults:
      inject_facts_as_vars: false
    ssh_connection:
      pipelining: true
  env:
    ANSIBLE_ROLES_PATH: ${MOLECULE_PROJECT_DIRECTORY}/roles
    PYTHONPATH: ${MOLECULE_PROJECT_DIRECTORY}/tests
  playbooks:
    create: ../common/create.yml
    destroy: ../common/destroy.yml
scenario:
  # Check mode comes first, on a host that the role has not touched.
  test_sequence: [create, prepare, check, converge, idempotence, verify, destroy]
