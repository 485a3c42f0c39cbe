"""Suites: how they are written, found in the user's files, and made ready to run."""
