"""Judges a study's labels and writes its report."""
