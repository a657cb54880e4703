"""The report on a table, as one HTML page."""
