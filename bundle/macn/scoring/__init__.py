"""Scoring objects against labels, and the choices that scores decide. None of it needs torch."""
