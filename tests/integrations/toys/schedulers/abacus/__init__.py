"""A scheduler that exists only in these tests."""
