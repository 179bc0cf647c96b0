"""From a point as written to a vector in the searched space: encoding, scalers, weights, PCA."""
