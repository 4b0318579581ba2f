"""From a spec to a Plan: all that is deployed, as plain data."""
