"""Where work runs: chunks of rows, a thread pool, or a Dask cluster."""
