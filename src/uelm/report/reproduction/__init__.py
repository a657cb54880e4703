"""What `uelm reproduce` writes: tables as CSV, the paper's three figures, and a summary."""
