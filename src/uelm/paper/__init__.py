"""The paper's experiment: its data sets, its methods, the rounds, and what they add up to."""
