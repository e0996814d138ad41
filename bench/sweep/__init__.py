"""cdist over a range of sizes, one axis at a time, to find where it falls off a cliff."""
