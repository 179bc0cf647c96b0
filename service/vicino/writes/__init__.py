"""Every change to the store: points, datasets and aliases."""
