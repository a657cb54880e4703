"""Cross-validation beside baselines, and holes made on purpose."""
