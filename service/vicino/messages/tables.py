"""Importing and exporting files."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from vicino import limits
from vicino.spec import DatasetSettings, Exponent, Metric, Missing, Scaler, Strategy, Text
from vicino.spec.dataset import Svd, Ttl
from vicino.spec.sparse import Language

ImportFormat = Literal[
    "csv", "tsv", "parquet", "jsonl", "npy", "json", "excel", "feather", "arff", "glove", "fvecs", "bvecs", "hdf5",
    "libsvm", "npz",
]  # fmt: skip
ExportFormat = Literal["parquet", "jsonl", "csv"]
ColumnType = Literal["integer", "number", "boolean", "text", "vector", "json", "empty", "datetime", "sparse"]
Role = Literal[
    "id", "label", "target", "vector", "feature", "category", "metadata", "ignored", "text", "sparse", "expires_at"
]
ColumnNames = Annotated[list[str], Field(max_length=limits.MAX_DIM)]

MISSING_MARKS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?"]
MEDIA_TYPES: dict[ImportFormat, str] = {
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "parquet": "application/vnd.apache.parquet",
    "jsonl": "application/x-ndjson",
    "npy": "application/x-npy",
}


class ReadOptions(BaseModel):
    """How a file is read, and what its columns are."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: ImportFormat | None = Field(None, description="By default from the file's first bytes and Content-Type")
    id: Text | None = Field(None, description="By default the column named `id`, if there is one")
    label: Text | None = Field(None, description="The class to predict; by default the column named `label`")
    target: Text | None = Field(None, description="The number to predict; by default the column named `target`")
    vector: Text | None = Field(None, description="A column of whole vectors; by default the only such column")
    text: Text | None = Field(None, description="A column of texts, to be searched by their words")
    sparse: Text | None = Field(
        None, description="A column of `indices` and `values`; by default the one named `sparse`"
    )
    expires_at: Text | None = Field(None, description="When each point is deleted; by default the column of this name")
    features: ColumnNames = Field([], description="By default all the rest, but none beside a text or a sparse column")
    categories: ColumnNames = Field([], description="Features to one-hot encode even though they hold numbers")
    metadata: ColumnNames = Field([], description="Columns to keep for filters, and out of the distances")
    ignore: ColumnNames = []
    header: bool | None = Field(None, description="Whether a row of column names comes first")
    delimiter: Annotated[str, Field(pattern=r"^([\t !#-~]|tab|\\t)$")] | Literal["whitespace"] | None = Field(
        None, description="What separates the cells: one character, `tab` or `whitespace`"
    )
    quote: Annotated[str, Field(pattern=r"^([!-~]|none)$")] | None = Field(
        None, description="The character that encloses a cell, or `none` where quotes are plain text"
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, `.` or `,`; the other one may then separate thousands"
    )
    sheet: Text | None = Field(
        None, description="The sheet of a workbook, by default the first; or the array of an HDF5 file, `train`"
    )
    encoding: Text | None = Field(None, description="By default UTF-8, UTF-16 or Windows-1252, whichever fits")
    skip: int | None = Field(None, ge=0, le=10_000, description="How many lines stand above the header")
    na: ColumnNames = Field([], description="The cells that mean a missing value, in place of `NA` and the like")


class ImportOptions(ReadOptions):
    """A column is given by name, in any letter case, or by number from 1. A list is comma-separated or repeated."""

    mode: Literal["append", "replace"] | None = Field(
        None, description="Required when the dataset has points and the file has no ids"
    )
    if_count: int | None = Field(
        None,
        ge=0,
        le=limits.MAX_INTEGER,
        description="Refuse unless the dataset has this many points; a missing one has 0",
    )
    metric: Metric | None = Field(
        None, description="Of the dense part, or of the text or sparse part where it is alone"
    )
    p: Exponent | None = None
    scaler: Scaler | None = None
    missing: Missing | None = None
    index: Literal["auto", Strategy] | None = None
    dtype: Literal["float32", "float64"] | None = None
    weighting: Literal["tfidf", "bm25"] | None = Field(None, description="Of a text's words; by default `tfidf`")
    ngrams: int | None = Field(None, ge=1, le=limits.MAX_NGRAM, description="Runs of up to this many words are terms")
    language: Language | None = Field(None, description="Words are cut to their stems in this language")
    stop_words: Literal["english"] | None = Field(None, description="Leaves out this language's common words")
    svd: Svd | None = Field(None, description="Searches the text or sparse part as this many dense components")
    ttl_seconds: Ttl | None = Field(None, description="A point without `expires_at` expires after this long")
    preview: bool = Field(False, description="Change nothing, and return the columns and the first rows")


class ImportedColumn(BaseModel):
    name: str
    type: ColumnType = Field(description="What the file holds")
    role: Role = Field(description="What it became; a `category` is a one-hot encoded feature")
    missing: int | None = Field(description="How many rows have no value; null where the file does not say")


class Imported(BaseModel):
    imported: int
    replaced: int = Field(0, description="How many of the file's ids the dataset had already")
    count: int = Field(description="The points in the dataset now")
    version: int
    columns: list[ImportedColumn]
    settings: DatasetSettings
    warnings: list[str]


class ImportPreview(BaseModel):
    format: ImportFormat
    total: int = Field(description="The rows in the file")
    replaced: int = Field(0, description="How many of the file's ids the dataset has already; 0 with a `problem`")
    columns: list[ImportedColumn]
    rows: list[list[Any]] = Field(description="The first rows, a cell for each column; a long vector is cut short")
    settings: DatasetSettings | None = Field(description="Null when there is a `problem`")
    problem: str | None = Field(description="Why these columns cannot be imported with these options")
    warnings: list[str]
