"""Scipion viewers, which show the figures of `simplerobust.plots`."""
