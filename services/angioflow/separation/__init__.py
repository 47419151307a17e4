"""Subtracts the baseline and splits arteries from veins."""
