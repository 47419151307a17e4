"""Labels a scan with any nnU-Net v2 3D model."""
