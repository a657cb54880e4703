"""scikit-learn shells around the fitted model, the presets, and model files."""
