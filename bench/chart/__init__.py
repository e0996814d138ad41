"""The README's chart of speed and error."""
