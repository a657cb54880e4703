"""The fitted model, and the questions that it answers."""
