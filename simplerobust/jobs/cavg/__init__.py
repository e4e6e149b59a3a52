"""The class-average jobs."""
