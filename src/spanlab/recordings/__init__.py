"""Answers a program's model calls and tool calls from a trace."""
