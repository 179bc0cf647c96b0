"""Telling when two texts are one value, spelt in two ways."""

import re
import unicodedata

# Only what cannot carry meaning goes. `<=50K` and `>50K`, `A-` and `A`, and `1.5` and `15` all stay apart.
_ENDS = re.compile(r"""^[\s'"]+|[\s\0'".,;:!?]+$""")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[\s_.'-]+(?=[^\W\d_])")


def plain_spelling(text: str) -> str:
    """The same for `New York`, `new-york` and `NEW YORK.`."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _BETWEEN_WORDS.sub("", _ENDS.sub("", folded)) or folded
