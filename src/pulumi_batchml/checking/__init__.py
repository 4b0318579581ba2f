"""One run of the rules: its input, settings, baseline and report."""
