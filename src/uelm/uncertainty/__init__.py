"""How sure a prediction is, which hole is worth measuring, and why the model says what it says."""
