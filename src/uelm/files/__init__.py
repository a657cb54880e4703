"""Reading and writing users' tables.

A table is read in steps, which `reading.scan` takes in this order:

1. `source` fetches the bytes, and unpacks them.
2. One of the `formats` finds the table in them, and hands it over in chunks of raw cells.
3. `selection` names the columns, and leaves out those that hold no data.
4. `sampling` finds what a sample of each column shows, and `settling` turns that into one rule for
   each column. `notes` tells the user what was inferred.
5. `parts` applies the rules to any chunk, so that a large file need never be in memory whole.

On the way back, `echo` keeps the cells as they came, and `writing` puts them in a file.
"""
