"""Decides from the score table whether a model becomes the default."""
