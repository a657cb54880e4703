"""From a matrix of cells to the standardised inputs of a network."""
