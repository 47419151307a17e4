"""Projections, plots and the HTML shell."""
