"""Workflow templates, which Scipion lists when it starts a project from one."""
