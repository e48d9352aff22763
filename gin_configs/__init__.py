"""Model sizes and example runs, as gin files."""
