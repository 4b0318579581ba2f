"""Gang schedulers, each behind one interface."""
