"""Scipion's sets, as the plugin lists them, to the files that jobs read; and a run's particles back to such a list."""
