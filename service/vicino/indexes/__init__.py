"""Indexes over fixed sets of rows. They see arrays, row numbers and a mask, never ids or labels."""
