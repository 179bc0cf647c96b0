"""Short forms of vectors, which a search reads in place of the floats."""
