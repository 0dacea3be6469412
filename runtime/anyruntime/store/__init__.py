"""The one SQLite store: its schema, and queries named for what they answer."""
