"""A team's jobs: preparing them for the platform, and proving that they can run."""
