---
argument_specs:
  main:
    short_description: The service user, its folder and the boot unit. Needs root.
    options: &options
      system_login_user:
        type: str
        description: The user who logs in. It joins the service user's group.
      system_systemd:
        type: bool
        description: Whether the machine runs systemd.
      system_needrestart:
        type: bool
        description: Whether needrestart is installed, as on Ubuntu.
      system_inherited_keys:
        type: bool
        description: Whether the image may hold the SSH key of the cluster it was made from.
      system_cluster_id:
        type: str
        description: This cluster's id, whose key stays.
      system_commands:
        type: list
        elements: str
        description: Shell commands to run as root, each once on each machine.
  remove:
    short_description: Remove the boot unit and the service user, and keep the user's own files.
    options: *options
