"""The job kinds, each with its operator."""
