"""Reading back how each scheduler is set up, by us or by anyone."""
