"""JobSet, which Trainer brings."""
