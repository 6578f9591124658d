"""Symbolic evaluation of Python. It knows no framework: libraries register what they offer."""
