"""The gang schedulers."""
