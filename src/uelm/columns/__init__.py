"""The one place that decides what a column is, for files and frames alike.

`kinds` infers a column's kind from the text of its cells, with the patterns in `spellings`. From
there, two roads lead to typed values:

- A file's column is read by a `rules.Rule`, with the polars parsers in `numbers` and `dates`.
- An array or a frame becomes a `table.Table`, which a `schema.Schema` reads as a matrix of floats.
  This road takes polars only for text that Python itself cannot read.

`names` matches the names of columns and labels, `labels` writes cells as text, `zones` handles
time zones, and `suspects` warns of values that may not mean what they seem.
"""
