"""The batchml command."""
