---
argument_specs:
  main:
    short_description: Run Dask workers, with mutual TLS.
    options:
      dask_worker_enabled:
        type: bool
        description: Whether this node works. If not, its workers are removed.
      dask_worker_name:
        type: str
        description: The worker's name. Several processes are NAME-0, NAME-1 and so on.
      dask_worker_processes:
        type: int
        description: The number of worker processes.
      dask_worker_threads:
        type: int
        description: Threads in each process. With 0 they share the cores out.
      dask_worker_arguments:
        type: list
        elements: str
        description: More arguments for `dask worker`.
