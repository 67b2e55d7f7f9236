---
argument_specs:
  main:
    short_description: The settings and modules that the other roles share. It has no tasks.
    options:
      daskops_prefix:
        type: path
        description: The folder that holds everything daskops installs.
      daskops_node_dir:
        type: path
        description: This node's settings, secrets and logs. No image holds it.
      daskops_become:
        type: bool
        description: Whether root is available. Without it, services run as the login user.
      daskops_user:
        type: str
        description: The user that services run as.
      daskops_workdir:
        type: path
        description: The services' working folder, which holds the notebooks.
      daskops_python:
        type: path
        description: The system's Python, 3.9 or newer, which runs supervisor.
      daskops_address:
        type: str
        description: The address at which other nodes reach this one.
      daskops_head_address:
        type: str
        description: The address at which the scheduler listens.
      daskops_instance_id:
        type: str
        description: On EC2, the only instance on which these services may start.
      daskops_gpus:
        type: int
        description: How many GPUs this node must have. With any, its workers are dask-cuda's.
      daskops_gpu_image:
        type: bool
        description: In a bake, whether the image is for GPU nodes.
      daskops_own_roles:
        type: list
        elements: dict
        description: The user's roles for this node, each with a path, vars and a file that includes it.
      daskops_skip:
        type: list
        elements: str
        description: What the playbooks leave out, of `dask` and `conda`.
      daskops_scheduler_port:
        type: int
        description: The scheduler's port.
      daskops_share_port:
        type: int
        description: The port on which a node serves the environment that it built.
      daskops_source:
        type: str
        description: The node to copy software from. If empty, this node downloads and builds it.
      daskops_wait:
        type: int
        description: Seconds to wait for the source to finish its build.
      daskops_proxy:
        type: str
        description: An HTTP proxy for package downloads.
      daskops_secret_urls:
        type: list
        elements: str
        description: URLs with the password or token that their host asks for.
