"""Drives the package that openapi-python-client made, in that tool's own environment, and prints what it got."""

import io
import json
import sys

from generated import Client, models
from generated.api.datasets import create_dataset, describe_dataset
from generated.api.points import write_points
from generated.api.queries import classify, classify_batch, neighbors_batch
from generated.api.tables import export_file, import_file
from generated.types import File

url, name = sys.argv[1:]
with Client(url, raise_on_unexpected_status=True, httpx_args={"trust_env": False}) as client:
    settings = models.CreateDataset(name, index=models.BruteSpec("brute"))
    created = create_dataset.sync(client=client, body=settings)
    points = [models.Point(id=at, vector=[at, 0], label="ab"[at]) for at in range(2)]
    written = write_points.sync(name, client=client, body=models.WritePoints(points))
    one = classify.sync(name, client=client, body=models.ClassifyRequest(vector=[0.9, 0], k=1))
    labels = classify_batch.sync(name, client=client, body=models.ClassifyBatch(vectors=[[0, 0], [1, 0]], k=1))
    nearest = neighbors_batch.sync(name, client=client, body=models.NeighborsBatch(ids=[0, 1]))
    refusal = classify.sync(name, client=client, body=models.ClassifyRequest(vector=[1, 2, 3]))
    lines = export_file.sync(name, client=client, format_=models.ExportFileFormat.JSONL).payload.read()
    parquet = export_file.sync(name, client=client).payload.read()
    imported = import_file.sync(name, client=client, body=File(io.BytesIO(parquet)))
    table, quote = File(io.BytesIO(b"id,a,b,label\n2,5,5,'c,d'\n")), models.ImportFileQuoteOption(quote="'")
    import_file.sync(name, client=client, body=table, id="id", label="label", quote_option=quote)
    described = describe_dataset.sync(name, client=client)

got = {
    "index": created.index.kind,
    "written": written.ids,
    "label": one.label,
    "labels": [answer.label for answer in labels.results],
    "nearest": [answer.neighbors[0].id for answer in nearest.results],
    "refusal": [refusal.status, refusal.detail],
    "exported": [json.loads(line) for line in lines.splitlines()],
    "imported": imported.imported,
    "classes": described.classes,
}
print(json.dumps(got))
