"""Who may read and who may write, decided from a request's head alone."""

from functools import lru_cache
from hmac import compare_digest

from pydantic import SecretStr

from vicino.engine.operations import match
from vicino.errors import ForbiddenError, UnauthorizedError, quoted
from vicino.hosts import address_of, is_loopback
from vicino.settings import ServerSettings

Headers = dict[bytes, bytes]

# The key of the request's scope that holds why its caller may not write, or None.
NO_WRITES = "vicino.no_writes"

SAFE_METHODS = ("GET", "HEAD")
_PAGES, _PAGE_FOLDERS = {"/", "/docs", "/openapi.json"}, ("/console/", "/docs/")


def is_public(method: str, path: str) -> bool:
    if method not in SAFE_METHODS:
        return False
    found = match("GET", path)
    return found.operation.public if found else path in _PAGES or path.startswith(_PAGE_FOLDERS)


def _host_name(authority: str) -> str:
    """Without its port, and an IPv6 address without its brackets."""
    name, colon, port = authority.strip().lower().rpartition(":")
    return (name if colon and port.isdecimal() else name + colon + port).removeprefix("[").removesuffix("]")


def _secret(key: SecretStr | None) -> bytes | None:
    return key.get_secret_value().encode() if key else None


class KeyedAccess:
    """A browser never sends a bearer key by itself, so here another site's page can do nothing."""

    def __init__(self, settings: ServerSettings) -> None:
        self._full_key, self._read_key = _secret(settings.api_key), _secret(settings.read_key)

    def admit(self, method: str, path: str, headers: Headers) -> str | None:
        """Refuse a caller who may not even read. Otherwise, why the caller may not write, if that is so."""
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        if self._full_key and compare_digest(self._full_key, key):
            return None
        if (self._read_key and compare_digest(self._read_key, key)) or is_public(method, path):
            return "this request changes data, and the key is read-only; use the one in VICINO_API_KEY"
        if key:
            raise UnauthorizedError("the key is not one of this server's")
        raise UnauthorizedError("this server needs a key; send the header Authorization: Bearer KEY")


class OpenAccess:
    """Without a key, what must be kept out is a web page that uses its visitor's browser to reach this server."""

    def __init__(self, settings: ServerSettings) -> None:
        self._named = {_host_name(name) for name in settings.allowed_hosts.split(",") if name.strip()}
        self._any_address = settings.allow_open
        self._is_ours = lru_cache(64)(self._names_this_server)

    def _names_this_server(self, host: bytes) -> bool:
        """A page can point its own name at this machine, and so pass for the same origin. An address it cannot."""
        name = _host_name(host.decode("latin-1"))
        return is_loopback(name) or bool({name, "*"} & self._named) or (self._any_address and bool(address_of(name)))

    def admit(self, _method: str, _path: str, headers: Headers) -> str | None:
        """Refuse a caller who may not even read. Otherwise, why the caller may not write, if that is so."""
        host = headers.get(b"host", b"localhost")
        if not self._is_ours(host):
            raise ForbiddenError(
                f"Host: got {quoted(host.decode('latin-1'))}, which is not this server's name; "
                "add it to VICINO_ALLOWED_HOSTS, or set VICINO_API_KEY"
            )
        if b"origin" not in headers:
            return None
        origin = headers[b"origin"].decode("latin-1")
        authority = origin.partition("://")[2].lower()
        # A proxy may rewrite Host, so a page under one of the listed names counts as this server's own.
        if authority == host.decode("latin-1").lower() or _host_name(authority) in self._named:
            return None
        return f"Origin: got {quoted(origin)}; a server without a key takes no writes from other sites' pages"
