"""Where groups of animals differ: burden maps, designs, permutation tests and their tables."""
