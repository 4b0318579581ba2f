"""Rules about YuniKorn."""
