"""The routes as the OpenAPI document lists them, so that a test which walks them meets every new one."""

import json
from typing import NamedTuple

from tests.servers import ok

JSON = "application/json"


class Operation(NamedTuple):
    method: str
    template: str
    spec: dict

    def __str__(self):
        return f"{self.method} {self.template}"

    def examples(self, where):
        """The parameters in the path or the query that have an example."""
        return {
            parameter["name"]: parameter["schema"]["examples"][0]
            for parameter in self.spec.get("parameters", ())
            if parameter["in"] == where and "examples" in parameter["schema"]
        }

    @property
    def path(self):
        return self.template.format(**self.examples("path"))

    @property
    def bodies(self):
        return self.spec.get("requestBody", {}).get("content", {})

    @property
    def json_body(self):
        return self.bodies.get(JSON)

    def send_example(self, http, headers=None):
        content, headers = None, dict(headers or {})
        if self.bodies:
            headers["content-type"], body = next(item for item in self.bodies.items() if "example" in item[1])
            content = json.dumps(body["example"]) if headers["content-type"] == JSON else body["example"]
        return http.request(self.method, self.path, params=self.examples("query"), content=content, headers=headers)


def document_of(server):
    return ok(server.http.get("/openapi.json"))


def operations_in(document):
    return [
        Operation(method.upper(), template, spec)
        for template, methods in document["paths"].items()
        for method, spec in methods.items()
    ]
