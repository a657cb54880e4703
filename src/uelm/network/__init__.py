"""Hidden layers, their expected outputs, and the least-squares readout."""
