"""Making segments in the background: which build is due, when it starts, and where it runs."""
