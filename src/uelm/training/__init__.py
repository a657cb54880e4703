"""The presets, and the fit as named steps."""
