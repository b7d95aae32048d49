"""Records and files, read into events."""
