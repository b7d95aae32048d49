"""The path from an input to a published decision."""
