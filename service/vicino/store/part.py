"""Which of a dataset's points a shard holds. It follows from a point's seq alone, so nobody has to agree on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vicino.arrays import Ints
from vicino.store.records import Attributes, Block

# The first points are dealt out one by one, which spreads a small dataset evenly. Later ones go in stripes of about
# half a block, so that a shard can pass over most of the store's blocks without reading them.
_SINGLY_DEALT, _STRIPE = 1 << 16, 1 << 12


def shards_of(seqs: Ints, shards: int) -> Ints:
    return np.where(seqs < _SINGLY_DEALT, seqs, seqs // _STRIPE) % shards


class Part(NamedTuple):
    """Shard `number`, from 0, of the `shards` of the dataset with this uid."""

    dataset: str
    number: int
    shards: int

    def may_hold(self, first_seq: int, last_seq: int) -> bool:
        first, last = first_seq // _STRIPE, last_seq // _STRIPE
        return first_seq < _SINGLY_DEALT or (self.number - first) % self.shards <= last - first

    def of(self, block: Block) -> Block:
        """Its own points. Ids and attributes are the server's business, so seqs and blanks stand in for them."""
        own = block[shards_of(block.seqs, self.shards) == self.number]
        return replace(own, ids=own.seqs.tolist(), attributes=Attributes.blank(len(own.seqs)))
