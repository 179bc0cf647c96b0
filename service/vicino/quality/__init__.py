"""How right and how quick the answers are."""
