"""The dominant-state estimator."""
