"""Answers the console's questions about the last day of the audit, from a process of its own."""
