"""The imputer: its fit, its fills and its draws."""
