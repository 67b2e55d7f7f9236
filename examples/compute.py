"""Estimates pi on the cluster that ./cluster.yaml names."""

import dask.array as da

import daskops

with daskops.connect() as client:
    points = da.random.default_rng(0).random((20_000_000, 2), chunks=(1_000_000, 2))
    inside = (points**2).sum(axis=1) <= 1
    print(f"pi is about {4 * inside.mean().compute():.4f}, say {len(client.nthreads())} workers")
