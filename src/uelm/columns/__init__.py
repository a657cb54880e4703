"""The one place that decides what a column is, for files and frames alike."""
