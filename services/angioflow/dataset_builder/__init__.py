"""Pairs each study's labels with its phases, as an nnU-Net dataset split by patient."""
