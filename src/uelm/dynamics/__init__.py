"""Logs: their clock, their cycles, and how each row follows from the rows before it."""
