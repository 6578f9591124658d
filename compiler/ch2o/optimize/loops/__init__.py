"""Passes that reshape a `Loop`."""
