"""Pixels: files, colour and resampling."""
