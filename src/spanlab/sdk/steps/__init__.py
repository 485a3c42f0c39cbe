"""Marking a program's own code: the decorators, `trace()` and `context()`."""
