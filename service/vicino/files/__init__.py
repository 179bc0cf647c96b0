"""Importing a file's rows as points, and exporting points as a file."""
