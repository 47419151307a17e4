"""Scores predictions against truths."""
