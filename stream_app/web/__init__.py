"""The HTTP gate and the review API."""
