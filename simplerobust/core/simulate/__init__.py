"""Molecules and particles with known truth."""
