"""A whole vector in one cell, as JSON, NumPy, PyTorch and PostgreSQL print it, or in base64."""

import re
from contextlib import suppress

import numpy as np

from vicino.errors import InvalidError
from vicino.features.parse import WrittenVector, decode

_BASE64 = re.compile(r"(f64:)?[A-Za-z0-9+/]+=*")
# All that stands around the numbers in `[1 2]`, `{1,2}`, `tensor([1., 2.])` or `array([1, 2], dtype=float32)`.
_WRAPPING = re.compile(r"[][(){},;|]|array|tensor|np\.\w+|(dtype|device)=[^,)]+")
_BRACKETED = re.compile(r"(array|tensor)?[\[({]")
VECTOR_NAME = re.compile(r"emb|vec", re.IGNORECASE)
_LONG_VECTOR = 16


def written_vector(cell: object) -> WrittenVector:
    """The cell as a request would give it. The ValueError says what was expected."""
    if isinstance(cell, str) and _BASE64.fullmatch(cell):
        return cell
    with suppress(ValueError, OverflowError):
        if isinstance(cell, str):
            return list(map(float, _WRAPPING.sub(" ", cell).split()))
        if isinstance(cell, list) and (kinds := set(map(type, cell))) <= {int, float}:
            return list(map(float, cell)) if int in kinds else cell
    if isinstance(cell, str) and "..." in cell:
        raise ValueError("every number, but the vector was cut short with '...' in printing; save it with tolist()")
    raise ValueError("a list of numbers")


def spells_vector(name: str, text: str) -> bool:
    """Whether a column of this name, whose first cell is this text, holds vectors and not categories."""
    try:
        values = np.abs(decode(written_vector(text.replace("...", " ")), str, 0))
    except (ValueError, InvalidError):
        return False
    if _BASE64.fullmatch(text):
        # Many words are base64 by chance, but their bytes seldom make floats of everyday size.
        is_plausible = bool(((values == 0) | ((values > 1e-12) & (values < 1e6))).all())
        return is_plausible and len(values) >= (2 if VECTOR_NAME.search(name) else _LONG_VECTOR)
    # Without brackets, `1,234,567` and a telephone number would pass for vectors too.
    return len(values) >= 2 if _BRACKETED.match(text) else len(values) >= 3 and text.count(".") == len(values)
