"""The devices that jobs ask for."""
