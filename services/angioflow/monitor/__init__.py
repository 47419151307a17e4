"""Prometheus metrics, from the records of a workspace."""
