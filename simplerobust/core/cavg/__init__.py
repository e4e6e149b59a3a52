"""The quality of 2D class averages."""
