"""From environments to whole episodes as arrays, and their entropies."""
