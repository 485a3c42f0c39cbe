"""Reading for what went wrong: two traces aligned, many at once, or two runs' scores."""
