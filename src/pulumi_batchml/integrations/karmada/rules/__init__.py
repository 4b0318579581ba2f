"""Rules about Karmada."""
