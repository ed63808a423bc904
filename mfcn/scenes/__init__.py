"""Enlarging real images and scenes of any size and type."""
