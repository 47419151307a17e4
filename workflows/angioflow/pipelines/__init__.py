"""Each pipeline, defined once, as plain data."""
