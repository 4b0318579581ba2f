"""Kueue, which the platform does not install, but the rules know."""
