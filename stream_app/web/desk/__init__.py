"""Answers the console's questions about the recent audit, from a process of its own."""
