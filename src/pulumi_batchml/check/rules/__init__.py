"""Checks over a Snapshot, one file per concern."""
