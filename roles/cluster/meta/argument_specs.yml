---
argument_specs:
  main:
    short_description: Make the node a member of a cluster, with its certificates and settings.
    options:
      cluster_name:
        type: str
        required: true
        description: The cluster's name.
      cluster_id:
        type: str
        required: true
        description: The cluster's random id.
      cluster_certificates:
        type: dict
        required: true
        description: The contents of ca.pem, cert.pem and key.pem.
      cluster_environment:
        type: dict
        description: Environment variables for every service and shell.
      cluster_dask_config:
        type: dict
        description: Dask's configuration, as nested mappings.
      cluster_record:
        type: dict
        description: Files that the head keeps for other machines of the user's.
      cluster_service_files:
        type: str
        description: A digest of the roles' files that services restart on, which tells releases apart.
      cluster_inputs:
        type: str
        description: For `fingerprint`, a digest of what the roles were given. Empty for no record.
      cluster_fingerprint:
        type: str
        choices: [recorded, compared]
        description: For `fingerprint`, whether to record the node, or report a difference as a change.
  remove:
    short_description: Remove the node's settings, and the software once no node uses it.
