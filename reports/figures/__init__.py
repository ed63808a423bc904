"""Figures, as PNG and vector PDF."""
