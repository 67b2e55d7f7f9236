---
argument_specs:
  main:
    short_description: Build the environment from its lock, or copy it from the node that did.
    options:
      conda_id:
        type: str
        required: true
        description: The lock's id, which names the environment's folder.
      conda_lock:
        type: dict
        description: The lock. Only a node that builds needs it.
      conda_head_packages:
        type: bool
        description: Whether a node that builds also gets JupyterLab.
      conda_uploads:
        type: list
        elements: path
        description: Packages on the controller, each in a folder named by its SHA-256.
      conda_indexes:
        type: dict
        description: uv's index variables, for packages that must be built from source.
      conda_record:
        type: str
        description: The locks as JSON, which an image made from this node carries with it.
