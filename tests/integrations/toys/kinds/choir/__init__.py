"""A job kind that exists only in these tests: `voices` pods of one `template`."""
