"""The OpenAPI document, with this service's own errors and an example for every route."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from vicino.api.auth import is_public
from vicino.api.examples import REPLIES
from vicino.api.problems import PROBLEM_TYPE
from vicino.messages.common import Problem

_PROBLEM = {
    "schema": {"$ref": "#/components/schemas/Problem"},
    "example": Problem(
        title="Unprocessable Entity",
        status=422,
        code="invalid",
        detail="points[2].vector: got 3 values; expected 4",
        request_id="5f0c9a1e77b2-2a",
    ).model_dump(),
}
_BEARER = {
    "type": "http",
    "scheme": "bearer",
    "description": "VICINO_API_KEY, or VICINO_READ_KEY for reads. A server that has neither asks for none.",
}


def _as_member(parameter: dict[str, Any]) -> dict[str, Any]:
    """The same query parameter, described as the one member of an object that is spread over the query string."""
    name = parameter["name"]
    schema = {"type": "object", "properties": {name: parameter["schema"]}, "additionalProperties": False}
    return parameter | {"name": f"{name}_option", "style": "form", "explode": True, "schema": schema, "example": {}}


def _complete(operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    for parameter in operation.get("parameters", ()):
        # In the code that openapi-python-client writes, an argument of this name would hide a function that it calls.
        if parameter["name"] == "quote":
            parameter.update(_as_member(parameter))
        # Swagger UI fills its boxes from a parameter's own example, and ignores those of the schema.
        if parameter["required"] and (examples := parameter["schema"].get("examples")):
            parameter["example"] = examples[0]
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


def _suit_generators(schemas: dict[str, Any]) -> None:
    """Say the same things in the forms that generators of clients understand."""
    for name, schema in list(schemas.items()):
        # They name a class by its title, which pydantic makes the same for every use of a generic model.
        schema["title"] = name
        for key, field in schema.get("properties", {}).items():
            # They take an object as a default only beside a reference.
            if isinstance(field.get("default"), dict) and "oneOf" in field:
                union = f"{field['title'].replace(' ', '')}Choice"
                schema["properties"][key] = {"$ref": f"#/components/schemas/{union}", "default": field.pop("default")}
                schemas[union] = field | {"title": union}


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
    _suit_generators(schemas)
    schemas["Problem"] = Problem.model_json_schema()
    document["components"]["securitySchemes"] = {"bearer": _BEARER}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _complete(operation, schemas)
            if not is_public(method.upper(), path):
                operation["security"] = [{"bearer": []}, {}]
    return document
