"""From a column of raw cells to a typed column. Nothing here knows about files."""
