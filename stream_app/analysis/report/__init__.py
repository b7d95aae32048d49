"""The analysts' report: its figures, its page and its exports."""
