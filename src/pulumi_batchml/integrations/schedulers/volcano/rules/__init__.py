"""Rules about Volcano."""
