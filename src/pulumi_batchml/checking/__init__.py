"""One run of the rules over files: input, waivers, baseline and report."""
