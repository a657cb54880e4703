"""Logs: tables whose rows follow each other in time, in one series or in several.

- `clock` orders the rows, and counts the steps between them.
- `dynamics` learns how the measured columns move. Its parts are `cycles`, `neighbours` and
  `autoregression`, whose filter and smoother are in `kalman`.
- `history` makes inputs of a row's past, and `history_choice` picks those that help.
- `tracking` follows a model's error through the labels that arrive.
- `memory` is what a model remembers of a log. It runs all those filters through `replay`, and so
  gives each row its past. `parts` serves a log that comes in pieces.
- `model` is the fitted model with its memory, and `checks` finds the cells that its filter rejects.
- `fit` makes that model from the `rows` of a log, with the networks that `uelm.training` fits.
"""
