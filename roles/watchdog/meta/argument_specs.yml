---
argument_specs:
  main:
    short_description: Idle shutdown, the lifetime limit and the spot notice, on EC2. Needs root.
    options:
      watchdog_name:
        type: str
        description: What to call this node when it keeps the cluster busy.
      watchdog_idle_timeout:
        type: int
        description: Seconds without use before the cluster stops. With 0, never.
      watchdog_max_lifetime:
        type: int
        description: Seconds after the head's boot at which the cluster stops. With 0, never.
      watchdog_spot:
        type: bool
        description: Whether to watch for EC2's interruption notice.
      watchdog_retire_script:
        type: str
        description: The source of daskops.agent.retire, which a spot node runs on its notice.
      watchdog_port:
        type: int
        description: The port on which the head's watchdog hears from the workers'.
      watchdog_jupyter_port:
        type: int
        description: JupyterLab's port on the head.
