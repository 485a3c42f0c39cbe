"""What an evaluator is, what it is given, and how any function becomes one."""
