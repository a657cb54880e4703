"""Where work runs: chunks of rows, a thread pool, a cluster, and compiled vector code."""
