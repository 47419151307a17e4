"""A volume with its geometry; files in and out; resampling."""
