"""The connections to a server: where they lead, and a pool of them for each process."""

import os
from typing import Any, Generic, TypeVar

import httpx

from vicino.errors import InvalidError, quoted
from vicino.hosts import address_of, is_loopback

DEFAULT_URL = "http://127.0.0.1:8000"
_HttpT = TypeVar("_HttpT", httpx.Client, httpx.AsyncClient)


def _server_url(url: str | None) -> httpx.URL:
    url = url or os.environ.get("VICINO_URL") or DEFAULT_URL
    try:
        if (parsed := httpx.URL(url)).scheme not in ("http", "https"):
            raise httpx.InvalidURL(url)
    except httpx.InvalidURL:
        raise InvalidError(f"url: got {quoted(url)}; expected one like {DEFAULT_URL}") from None
    return parsed


def _key_headers(api_key: str | None) -> dict[str, str]:
    api_key = api_key or os.environ.get("VICINO_API_KEY") or os.environ.get("VICINO_READ_KEY")
    if api_key and not (api_key.isascii() and api_key.isprintable() and api_key == api_key.strip()):
        raise InvalidError("api_key: expected printable ASCII with no space around it")
    return {"Authorization": f"Bearer {api_key}"} if api_key else {}


def _is_this_machine(host: str) -> bool:
    address = address_of(host)
    return is_loopback(host) or bool(address and address.is_unspecified)


class Connections(Generic[_HttpT]):
    """A forked child inherits its parent's sockets. Were both to use one, each could read the other's reply."""

    def __init__(self, kind: type[_HttpT], url: str | None, api_key: str | None, timeout: float) -> None:
        self.url, self._headers, self._timeout = _server_url(url), _key_headers(api_key), timeout
        self._kind: type[_HttpT] = kind
        # An inherited pool is kept but never touched, since a thread of the parent may have held its lock.
        self._pools: dict[int, _HttpT] = {os.getpid(): self._new_pool()}

    def _new_pool(self) -> _HttpT:
        # With a transport of its own, httpx ignores http_proxy. A proxy would see the key, and reach its own loopback.
        direct = httpx.HTTPTransport if self._kind is httpx.Client else httpx.AsyncHTTPTransport
        transport: Any = direct() if _is_this_machine(self.url.host) else None
        return self._kind(base_url=self.url, timeout=self._timeout, headers=self._headers, transport=transport)

    @property
    def pool(self) -> _HttpT:
        process = os.getpid()
        return self._pools.get(process) or self._pools.setdefault(process, self._new_pool())
