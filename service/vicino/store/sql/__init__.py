"""The SQL store, on SQLite or PostgreSQL. It holds the truth."""
