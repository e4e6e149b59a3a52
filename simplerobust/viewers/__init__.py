"""Scipion's viewer of every protocol."""

from simplerobust.viewers.job import SimplerobustViewer

__all__ = ["SimplerobustViewer"]
