"""Tagged text to flat ids. `engine` holds the stages in order; none of this needs transformers."""
