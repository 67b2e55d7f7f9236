---
argument_specs:
  main:
    short_description: Run JupyterLab on loopback, with a notebook that uses the cluster.
    options:
      jupyter_enabled:
        type: bool
        description: Whether it runs. If not, it is stopped, and the notebooks stay.
      jupyter_port:
        type: int
        description: Its port.
      jupyter_token:
        type: str
        required: true
        description: The token that every request must carry.
  remove:
    short_description: Remove the example notebook, unless it has been changed.
