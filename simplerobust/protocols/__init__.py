"""Scipion protocols: form to settings, and Scipion sets to and from a job."""
