"""Trains an nnU-Net on a dataset, and survives being killed."""
