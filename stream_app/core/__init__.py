"""The rules, as pure functions: plan, step and project."""
