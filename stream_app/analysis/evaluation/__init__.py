"""Measures a judge and a policy on labelled sessions."""
