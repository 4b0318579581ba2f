"""A cluster of real controllers and fake machines, as local processes."""
