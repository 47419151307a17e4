"""Runs pipelines on this machine. Each command is a plain function here."""
