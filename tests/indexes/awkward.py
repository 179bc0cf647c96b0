"""Values on which rounding could break an exact search."""

import numpy as np

KINDS = [
    *("plain", "huge", "tiny", "a few far rows", "far from the origin", "tinier than any scale", "rows of every size"),
    *("columns of every size", "some zero rows", "a lattice with ties", "gaps below float32", "all equal"),
]


def awkward(kind, random, shape):
    plain = random.normal(size=shape)
    rows = np.arange(shape[0])[:, None]
    return {
        "plain": lambda: plain,
        "far from the origin": lambda: plain + 1e7,
        "huge": lambda: plain * 1e37,
        "tiny": lambda: plain * 1e-40,
        "tinier than any scale": lambda: plain * 1e-140,
        "a few far rows": lambda: plain * np.where(rows % 500 == 7, 1e9, 1),
        "rows of every size": lambda: plain * 10.0 ** random.integers(-30, 30, (shape[0], 1)),
        "columns of every size": lambda: plain * 10.0 ** np.linspace(-20, 20, shape[1]),
        "some zero rows": lambda: plain * (rows % 9 > 0),
        "a lattice with ties": lambda: random.integers(-1, 2, shape) * (np.arange(shape[1]) < 6) * 1.0,
        "gaps below float32": lambda: rows % 3 + plain * 1e-9,
        "all equal": lambda: np.ones(shape),
    }[kind]()
