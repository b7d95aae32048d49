"""The engine that needs no servers: SQLite for the store, and JSONL files for the log."""
