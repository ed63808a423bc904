"""Errors, files, settings and progress: what every layer needs, without torch."""
