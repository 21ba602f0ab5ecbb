"""Evaluates programs and forest islands on a Dask cluster.

`connection.open_cluster` is the entry, and the only module that imports Dask. `programs` and
`islands` place work on the `member`s of a `worker_pool`, and `host` runs on each Dask worker.
"""
