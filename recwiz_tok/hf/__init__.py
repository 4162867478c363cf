"""The transformers face of the engine."""
