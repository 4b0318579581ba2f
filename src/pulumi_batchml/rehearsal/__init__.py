"""Running any stack's platform and jobs in the sandbox, and judging the promise."""
