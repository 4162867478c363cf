"""From a tokenizer's spec and some dialogues to shards, in this process or on many."""
