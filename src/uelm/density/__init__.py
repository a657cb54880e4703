"""Gaussian mixtures on rows with holes: conditioning, EM, and points that stand for a row."""
