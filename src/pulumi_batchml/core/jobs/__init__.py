"""Job kinds to gangs, and back."""
