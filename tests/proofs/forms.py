"""Each proof has a quick form, and a long one under VICINO_PROOF=long."""

import os

LONG = os.environ.get("VICINO_PROOF") == "long"


def report(title, counts):
    if LONG:
        print(f"\n{title}: " + ", ".join(f"{name} {count}" for name, count in sorted(counts.items())), flush=True)
