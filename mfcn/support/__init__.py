"""Errors, files, settings, progress, downloads and the Ray pool: what every layer needs, without torch."""
