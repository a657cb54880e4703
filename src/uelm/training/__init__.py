"""The fit as named steps, and the fitted model that they produce."""
