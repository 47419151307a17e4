"""Turns a user's files into ordered frames under keyed ids."""
