"""A graph as it stood before its held-out rows were added.

A row that a graph has seen is an easy query, so a calibration needs rows that it has not. An extension starts from the
draft, and so can hold out old rows as well as new ones. Otherwise it would speak for the new rows alone.
"""

from typing import NamedTuple

import numpy as np

from vicino.arrays import Ints
from vicino.kernels.hnsw_search import Graph


class Draft(NamedTuple):
    """What differs from the finished graph: the bottom links of the `changed` nodes, the upper links, and the top."""

    held_out: Ints
    changed: Ints
    links: Ints
    upper_links: Ints
    entry_and_top_layer: Ints

    @classmethod
    def of(cls, before: Graph, after: Graph, held_out: Ints) -> "Draft":
        changed = np.flatnonzero((before.links != after.links).any(axis=1))
        top = np.array([before.entry, before.top_layer])
        return cls(held_out, changed, before.links[changed], before.upper_links, top)

    def graph(self, finished: Graph) -> Graph:
        links, upper_start = finished.links.copy(), finished.upper_start.copy()
        # The held-out nodes were added last, so the others' upper links begin where they did.
        links[self.changed], upper_start[self.held_out] = self.links, -1
        entry, top_layer = self.entry_and_top_layer.tolist()
        return finished._replace(
            links=links, upper_links=self.upper_links, upper_start=upper_start, entry=entry, top_layer=top_layer
        )
