"""Reports on recorded decisions."""
