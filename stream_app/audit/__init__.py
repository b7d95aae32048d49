"""Signed records, and the checks on them."""
