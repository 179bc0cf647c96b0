"""Index settings for tests, which skip where a kind's extra is missing."""

from importlib.util import find_spec

from tests.conftest import needs
from vicino.spec import INDEX_SPECS


def installed(kind, **settings):
    if extra := INDEX_SPECS[kind].extra:
        needs(find_spec(extra), f"the extra {extra}")
    return {"kind": kind, **settings}
