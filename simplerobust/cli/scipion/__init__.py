"""The engine's answers to the Scipion plugin, which runs in another Python and asks through `simplerobust.launcher`."""
