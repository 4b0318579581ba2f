"""A spec becomes a Plan."""
