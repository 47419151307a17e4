"""Aligns every frame with the arterial one, and finds the head."""
