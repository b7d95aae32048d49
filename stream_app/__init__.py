"""Turnwatch scores the cumulative risk of an AI conversation on every turn."""
