"""Why no spans appear: what `spanlab doctor` looks at, around a program and inside it."""
