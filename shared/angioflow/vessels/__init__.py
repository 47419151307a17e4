"""Bolus curves, centrelines, vessel graphs and their measurements."""
