"""A file of answers to its scores."""
