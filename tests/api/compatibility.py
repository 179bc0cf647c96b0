"""What a newer OpenAPI document takes away from a client that was written against an older one.

`python -m tests.api.compatibility` refreshes the snapshot, and first lists what that would accept as broken.
"""

import json
import tempfile
from pathlib import Path

from tests.api.operations import document_of, operations_in
from tests.servers import Server

SNAPSHOT = Path(__file__).with_name("openapi.json")
FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")


def choices(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum")


def narrowed_values(old, new):
    """The keywords by which `new` refuses a plain value that `old` took."""
    yield from (key for key in FLOORS if key in new and (key not in old or new[key] > old[key]))
    yield from (key for key in CEILINGS if key in new and (key not in old or new[key] < old[key]))
    yield from (key for key in ("pattern", "format", "multipleOf") if key in new and new[key] != old.get(key))
    if choices(new) and not (choices(old) and all(choice in choices(new) for choice in choices(old))):
        yield "choices"
    if "default" in old and old["default"] != new.get("default"):
        yield "default"
    if new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
        yield "additionalProperties"


class Comparison:
    def __init__(self, old, new):
        self.old, self.new = old, new

    def members(self, schema, document):
        """A schema's alternatives, with references followed. Each inherits the default."""
        if "$ref" in schema:
            own = {key: value for key, value in schema.items() if key != "$ref"}
            return self.members(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]] | own, document)
        if alternatives := schema.get("anyOf") or schema.get("oneOf"):
            default = {"default": schema["default"]} if "default" in schema else {}
            return [member | default for each in alternatives for member in self.members(each, document)]
        return [schema]

    def schema(self, old, new, where, is_request):
        """Each old alternative must live on in some new one. A reply may gain fields, and a request optional ones."""
        for member in self.members(old, self.old):
            kinds = {member.get("type"), None} | (
                {"number"} if is_request and member.get("type") == "integer" else set()
            )
            heirs = [heir for heir in self.members(new, self.new) if heir.get("type") in kinds]
            losses = [list(self.member(member, heir, where, is_request)) for heir in heirs]
            yield from min(losses, key=len, default=[f"{where}: is no longer of type {member.get('type', 'any')}"])
        if not is_request:
            kinds = {member.get("type") for member in self.members(old, self.old)}
            gained = {member.get("type") for member in self.members(new, self.new)} - kinds
            yield from (f"{where}: may now be of type {kind or 'any'}" for kind in gained if None not in kinds)

    def member(self, old, new, where, is_request):
        if is_request:
            yield from (f"{where}: {keyword} changed" for keyword in narrowed_values(old, new))
        was, now = set(old.get("required", ())), set(new.get("required", ()))
        for name in sorted(now - was if is_request else was - now):
            yield f"{where}.{name}: is {'now required' if is_request else 'no longer promised'}"
        for name, field in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self.schema(field, new["properties"][name], f"{where}.{name}", is_request)
            else:
                yield f"{where}.{name}: is removed"
        for key in ("items", "additionalProperties"):
            if isinstance(new.get(key), dict):
                inner = old[key] if isinstance(old.get(key), dict) else {}
                yield from self.schema(inner, new[key], f"{where}[]", is_request)

    def content(self, old, new, where, is_request):
        for media_type, body in old.get("content", {}).items():
            if heir := new.get("content", {}).get(media_type):
                yield from self.schema(body.get("schema", {}), heir.get("schema", {}), where, is_request)
            else:
                yield f"{where}: {media_type} is removed"

    def operation(self, old, new, where):
        if old["operationId"] != new["operationId"]:
            yield f"{where}: operationId changed"
        was, now = ({each["name"]: each for each in spec.get("parameters", ())} for spec in (old, new))
        was["body"], now["body"] = old.get("requestBody", {}), new.get("requestBody", {})
        for name, part in now.items():
            if part.get("required") and not was.get(name, {}).get("required"):
                yield f"{where} {name}: is now required"
        yield from self.content(was.pop("body"), now["body"], f"{where} body", True)
        for name, parameter in was.items():
            if name in now:
                yield from self.schema(parameter["schema"], now[name]["schema"], f"{where} {name}", True)
            else:
                yield f"{where} {name}: is removed"
        for status, response in old["responses"].items():
            if status in new["responses"]:
                yield from self.content(response, new["responses"][status], f"{where} {status}", False)
            else:
                yield f"{where} {status}: is removed"


def breaks(old, new):
    comparison, heirs, found = Comparison(old, new), {str(each): each for each in operations_in(new)}, []
    for operation in operations_in(old):
        if heir := heirs.get(str(operation)):
            found += comparison.operation(operation.spec, heir.spec, str(operation))
        else:
            found.append(f"{operation}: is removed")
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder, "data"))
        try:
            current = document_of(server.start())
        finally:
            server.close()
    for loss in breaks(json.loads(SNAPSHOT.read_text()), current) if SNAPSHOT.exists() else ():
        print("breaks clients:", loss)
    SNAPSHOT.write_text(json.dumps(current, indent=1, sort_keys=True) + "\n")
