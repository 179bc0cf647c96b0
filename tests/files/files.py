"""Making small files, and sending them."""

import importlib.util
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.conftest import needs


def send(dataset, content, **options):
    return dataset.http.post(f"{dataset.path}/import", content=content, params=options)


def exported(dataset, kind):
    response = dataset.http.get(f"{dataset.path}/export", params={"format": kind})
    assert response.status_code == 200, response.text
    return response.content


def npy(array):
    file = io.BytesIO()
    np.save(file, array, allow_pickle=True)
    return file.getvalue()


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def roles(reply):
    return {column["name"]: column["role"] for column in reply["columns"]}


def feather(table, opener=pa.ipc.new_file):
    file = io.BytesIO()
    with opener(file, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table, max_chunksize=2)
    return file.getvalue()


def vecs(matrix):
    return b"".join(len(row).to_bytes(4, "little") + row.tobytes() for row in matrix)


def extra(module):
    """A module of the extra `files`, or one that writes its formats."""
    needs(importlib.util.find_spec(module), module)
    return importlib.import_module(module)


def workbook(**sheets):
    extra("python_calamine")
    book, file = extra("openpyxl").Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def warned(reply, *words):
    """Whether one warning has all the words."""
    return any(all(word in warning for word in words) for warning in reply["warnings"])
