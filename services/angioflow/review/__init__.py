"""A person's corrections to labels: in a viewer, or by branch number."""
