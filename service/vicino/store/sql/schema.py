"""The tables. A change here needs a migration and a new `FORMAT_VERSION`."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, String, Table, Text

FORMAT_VERSION = 2

tables = MetaData()


def _counter(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False)


def _uid(name: str, primary_key: bool = False) -> Column[str]:
    return Column(name, String(32), nullable=False, primary_key=primary_key)


# One row, whose lock orders all writes.
store = Table("vicino_store", tables, _uid("uid", True), _counter("version"), _counter("names_version"))

datasets = Table(
    "vicino_datasets",
    tables,
    _uid("uid", True),
    Column("name", String(64), nullable=False, unique=True),
    _counter("version"),
    _counter("defined_at"),
    _counter("next_seq"),
    _counter("highest_id"),
    _counter("changed_rows"),
    _counter("garbage"),
    _counter("purged_garbage"),
    _counter("purged_version"),
    Column("vacuum_claim", String(32)),
)

# Apart from the counters, since a write rewrites a whole row and a fit can be large.
definitions = Table(
    "vicino_definitions",
    tables,
    _uid("dataset", True),
    Column("document", Text, nullable=False),
    Column("term_fit", LargeBinary),
)

aliases = Table("vicino_aliases", tables, Column("alias", String(64), primary_key=True), _uid("dataset"))

# A block's owner is a dataset or a staging. Its small header is all that must change to hand it from one to the other.
blocks = Table(
    "vicino_blocks",
    tables,
    _uid("uid", True),
    _uid("owner"),
    _counter("first_seq"),
    _counter("last_seq"),
    _counter("first_id"),
    Column("rows", Integer, nullable=False),
    _counter("bytes"),
    Index("vicino_blocks_by_owner", "owner", "last_seq"),
)

# The dense and the sparse parts come last, so that SQLite need not read through them to get at the rest.
contents = Table(
    "vicino_contents",
    tables,
    _uid("block", True),
    Column("offsets", LargeBinary),
    Column("ids", LargeBinary, nullable=False),
    Column("attributes", LargeBinary, nullable=False),
    Column("vectors", LargeBinary, nullable=False),
    Column("sparse", LargeBinary),
)

edits = Table(
    "vicino_edits",
    tables,
    _uid("dataset", True),
    Column("version", BigInteger, primary_key=True),
    Column("deleted", LargeBinary, nullable=False),
    Column("patched", LargeBinary, nullable=False),
    Column("attributes", LargeBinary, nullable=False),
)

stagings = Table("vicino_stagings", tables, _uid("uid", True), _counter("touched_at"))
