"""The OpenAPI document, with this service's own errors and an example for every route."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from vicino.api.examples import REPLIES
from vicino.api.problems import PROBLEM_TYPE
from vicino.messages.common import Problem

_PROBLEM = {
    "schema": {"$ref": "#/components/schemas/Problem"},
    "example": Problem(
        title="Unprocessable Entity", status=422, code="invalid", detail="points[2].vector: got 3 values; expected 4"
    ).model_dump(),
}


def _complete(operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    responses = operation["responses"]
    responses.pop("422", None)
    for response in responses.values():
        for content in response.get("content", {}).values():
            if "example" not in content:
                content["example"] = REPLIES[operation["operationId"]]
    for statuses, meaning in (("4XX", "The request is at fault"), ("5XX", "The server cannot answer now")):
        responses[statuses] = {"description": meaning, "content": {PROBLEM_TYPE: _PROBLEM}}
    body = operation.get("requestBody", {}).get("content", {}).get("application/json")
    if body and "$ref" in body["schema"]:
        body["example"] = schemas[body["schema"]["$ref"].rpartition("/")[2]]["examples"][0]


def document_of(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=app.title,
        version=app.version,
        summary=app.summary,
        routes=app.routes,
        separate_input_output_schemas=False,
    )
    schemas = document["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    schemas["Problem"] = Problem.model_json_schema()
    for operations in document["paths"].values():
        for operation in operations.values():
            _complete(operation, schemas)
    return document
