"""Rebuilds the starter model: `python -m scripts.starter DATA WORK`."""
