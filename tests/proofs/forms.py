"""Each proof has a quick form, and a long one under VICINO_PROOF=long."""

import os

from hypothesis import HealthCheck, Phase, settings

LONG = os.environ.get("VICINO_PROOF") == "long"
# Background work makes a run unrepeatable in its details, which shrinking would take for flakiness.
SEEDED = settings(
    phases=[Phase.generate], derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def report(title, counts):
    if LONG:
        print(f"\n{title}: " + ", ".join(f"{name} {count}" for name, count in sorted(counts.items())), flush=True)
