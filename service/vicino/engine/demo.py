"""The four small datasets of `--demo`, from the copies that ship with scikit-learn."""

from contextlib import suppress

from vicino.catalog.catalog import Catalog
from vicino.errors import ConflictError
from vicino.messages.points import Point
from vicino.spec import DatasetSettings, Feature
from vicino.writes.datasets import create

_NAMES = ("iris", "wine", "digits", "diabetes")


def _demo(name: str) -> tuple[DatasetSettings, list[Point]]:
    from sklearn import datasets

    data = datasets.load_diabetes(scaled=False) if name == "diabetes" else getattr(datasets, f"load_{name}")()
    rows = list(zip(data.data.tolist(), data.target.tolist(), strict=True))
    if name == "digits":
        return DatasetSettings(), [Point(vector=vector, label=digit) for vector, digit in rows]
    names = [feature.removesuffix(" (cm)").replace(" ", "_") for feature in data.feature_names]
    settings = DatasetSettings(scaler="standard", features=[Feature(name=feature) for feature in names])
    if name == "diabetes":
        return settings, [Point(vector=vector, target=target) for vector, target in rows]
    return settings, [Point(vector=vector, label=str(data.target_names[kind])) for vector, kind in rows]


def load_demo(catalog: Catalog) -> None:
    """Names that exist are left as they are."""
    for name in _NAMES:
        if not catalog.state.get(name):
            # Another worker may get there first.
            with suppress(ConflictError):
                create(catalog, name, *_demo(name))
