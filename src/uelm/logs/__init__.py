"""Logs: tables whose rows follow each other in time, in one series or in several.

- `clock` orders the rows, and counts the steps between them. `midnights` finds the days of rows
  that have only a time of day. `steps` knows the calendar, and `grid` makes an `export` regular.
- `dynamics` learns how the measured columns move. Its parts are `cycles`, `neighbours` and
  `autoregression`, whose filter and smoother are in `kalman`.
- `history` makes inputs of a row's past, and `history_choice` picks those that help.
- `tracking` follows a model's error through the labels that arrive.
- `memory` is what a model remembers of a log. It runs all those filters through `replay`, and so
  gives each row its past. `learning` adds to it, and `parts` serves a log that comes in pieces.
- `model` is the fitted model with its memory. `checks` finds the cells that its filter rejects, and
  `watch` follows each sensor over time.
- `fit` makes that model from the `rows` of a log, with the networks that `uelm.training` fits.

The imputer fills a log's gaps with the dynamics and with these:

- `lines` draws straight lines between readings, and `scales` brings each series to its own scale.
- `departures` is the plain method, a regression for the departure from a line. It uses `seasons`.
- `patterns` are what a log never did, such as a meter that falls.
- `blending` weighs several guesses by their distance from the readings. The forecaster uses it too.
"""
