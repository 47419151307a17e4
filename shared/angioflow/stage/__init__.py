"""Runs one stage: fingerprint, skip, commit, progress."""
