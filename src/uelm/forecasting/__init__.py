"""Forecasts of a log's next steps, through its gaps.

A *pair* is an origin, which is the last time known, and a later time that is wanted. Its *distance*
is the number of steps from the target's last reading to that time, so a gap only lengthens it.

- `log` puts a table on its steps, in standard units, and `readings` averages a column's past.
- `smoothers` makes many simple forecasts for each pair. Their weighted mean is the *plain* one.
- `inputs` describes each pair to a ridge regression and to a table model, which both predict the
  plain forecast's error.
- `weights` fits the weighted means and the ridge regression, with weights that vary with distance.
- `model` is the fitted forecaster, and `fit` makes it.
"""
