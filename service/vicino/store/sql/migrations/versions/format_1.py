"""The first tables."""

import uuid
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, String, Text

revision, down_revision = "1", None


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _key(name: str, length: int = 32) -> Column[str]:
    return Column(name, String(length), primary_key=True)


def upgrade() -> None:
    store = op.create_table("vicino_store", _key("uid"), *_required(BigInteger, "version", "names_version"))
    op.bulk_insert(store, [{"uid": uuid.uuid4().hex, "version": 0, "names_version": 0}])
    op.create_table(
        "vicino_datasets",
        _key("uid"),
        Column("name", String(64), nullable=False, unique=True),
        *_required(BigInteger, "version", "defined_at", "next_seq", "highest_id"),
        *_required(BigInteger, "changed_rows", "garbage", "purged_garbage", "purged_version"),
        Column("vacuum_claim", String(32)),
    )
    op.create_table("vicino_definitions", _key("dataset"), *_required(Text, "document"))
    op.create_table("vicino_aliases", _key("alias", 64), *_required(String(32), "dataset"))
    op.create_table(
        "vicino_blocks",
        _key("uid"),
        *_required(String(32), "owner"),
        *_required(BigInteger, "first_seq", "last_seq", "first_id"),
        *_required(Integer, "rows"),
        *_required(BigInteger, "bytes"),
    )
    op.create_index("vicino_blocks_by_owner", "vicino_blocks", ["owner", "last_seq"])
    op.create_table(
        "vicino_contents",
        _key("block"),
        Column("offsets", LargeBinary),
        *_required(LargeBinary, "ids", "attributes", "vectors"),
    )
    op.create_table(
        "vicino_edits",
        _key("dataset"),
        Column("version", BigInteger, primary_key=True),
        *_required(LargeBinary, "deleted", "patched", "attributes"),
    )
    op.create_table("vicino_stagings", _key("uid"), *_required(BigInteger, "touched_at"))
    if op.get_bind().dialect.name == "postgresql":
        # Floats do not compress, and trying takes longer than storing them.
        op.execute("ALTER TABLE vicino_contents ALTER COLUMN vectors SET STORAGE EXTERNAL")
