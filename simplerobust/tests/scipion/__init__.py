"""The plugin's tests, which run in Scipion's Python and reach the engine only as a program."""
