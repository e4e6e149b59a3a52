"""Reports and figures of the class-average jobs."""
