"""Every encoder here gives the ids that the `tokenizers` library gives."""
