---
argument_specs:
  main:
    short_description: Run Dask workers, with mutual TLS.
    options:
      dask_worker_names:
        type: list
        elements: str
        description: One name for each worker process. With none, the node's workers are removed.
      dask_worker_threads:
        type: int
        description: Threads in each process. With 0, one for each core.
      dask_worker_arguments:
        type: list
        elements: str
        description: More arguments for `dask worker`.
