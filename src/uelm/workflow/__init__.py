"""Fit, predict and impute on files. Nothing here imports scikit-learn, or prints."""
