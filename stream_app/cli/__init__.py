"""The turnwatch command."""
