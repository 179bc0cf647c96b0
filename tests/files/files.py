"""Making small files, and sending them."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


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
