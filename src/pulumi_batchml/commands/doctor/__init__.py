"""Whether a live cluster and its account are ready for a stack. Nothing is changed."""
