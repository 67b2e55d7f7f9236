---
argument_specs:
  main:
    short_description: Run the Dask scheduler, with mutual TLS.
    options:
      dask_scheduler_dashboard_port:
        type: int
        description: The dashboard's port. It has no login, so it listens on loopback only.
