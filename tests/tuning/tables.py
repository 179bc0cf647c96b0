"""Made-up tables whose answer depends on known features."""

import numpy as np
import pandas as pd

from vicino.client import features_of

NOISE = [f"noise{at}" for at in range(8)]


def houses(count, seed=0):
    """The price multiplies a skewed size by a district's level, and has nothing to do with the other columns."""
    random = np.random.default_rng(seed)
    size, district = random.lognormal(size=count), random.integers(30, size=count)
    frame = pd.DataFrame({"size": size, "district": [f"d{each}" for each in district]})
    frame[NOISE] = random.normal(size=(count, len(NOISE))) * 1_000
    frame.loc[::17, "noise0"] = np.nan
    return frame, np.sqrt(size) * (1 + district * 7 % 30 / 10) + random.normal(0, 0.05, count)


def checkers(count, seed=0):
    """The label is the sign of a product, of which neither feature alone says anything."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, 2 + len(NOISE))), columns=["x", "y", *NOISE])
    return frame, np.where(frame.x * frame.y > 0, "black", "white")


def store(db, name, frame, settings=None, **columns):
    db.create(name, **{"features": features_of(frame), "scaler": "standard", "missing": "median"} | (settings or {}))
    db.upsert(name, frame, **columns)


def values(answers):
    return np.array([answer["value"] for answer in answers])


def labels(answers):
    return np.array([answer["label"] for answer in answers])
