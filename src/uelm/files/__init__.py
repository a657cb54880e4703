"""Reading and writing users' tables.

A format finds the table in a source, and hands it over in chunks of raw cells. From a sample of
those, `uelm.columns` settles one rule for each column, and the rules type any chunk.
"""
