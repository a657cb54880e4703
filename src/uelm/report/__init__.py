"""Results as pictures and pages: the report on a table, and the paper's experiment."""
