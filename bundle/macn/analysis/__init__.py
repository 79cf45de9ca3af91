"""Measurements of slides and of what was found in them."""
