"""Reading traces for what went wrong: two aligned, or many at once."""
