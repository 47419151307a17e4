"""Simulated dynamic CTA studies with a known truth."""
