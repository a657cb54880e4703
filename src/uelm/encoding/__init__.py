"""From users' columns and targets to numeric matrices, and back."""
