"""Statistics of a population."""
