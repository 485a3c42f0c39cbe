"""The two operations that every evaluating command is made of: run a task, and score an item."""
