"""The models that score a session."""
