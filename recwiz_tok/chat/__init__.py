"""Conversations as a model's chat template writes them, with the characters that the model should learn."""
