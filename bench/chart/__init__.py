"""The charts of the README and the docs."""
