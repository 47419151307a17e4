"""The models that cross a service boundary."""
