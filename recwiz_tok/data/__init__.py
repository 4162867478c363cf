"""The domain: catalogues, corpora and graphs, and how dialogues are written as tagged text."""
