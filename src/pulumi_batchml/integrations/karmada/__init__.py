"""Karmada: interpreters, members and placement, as data."""
