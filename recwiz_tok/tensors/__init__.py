"""Flat arrays to padded tensors. Live calls and prepared data share all of it."""
