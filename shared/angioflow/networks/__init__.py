"""nnU-Net networks: their plans, weights, input and fast forward pass."""
