"""The command line. Its commands and options derive from `simplerobust.jobs.settings`."""
