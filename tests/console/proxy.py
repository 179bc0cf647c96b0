"""A reverse proxy that serves one server under a path prefix, and can fail as proxies and networks do."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

PREFIX = "/tools/vicino"
_OWN_HEADERS = {"connection", "content-length", "transfer-encoding", "date", "server"}


class _Relay(BaseHTTPRequestHandler):
    # A browser opens connections that it may never use.
    timeout = 5

    def relay(self):
        proxy, path = self.server, self.path.removeprefix(PREFIX)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if path == self.path:
            return self.send_error(404)
        if proxy.refuses(path):
            return self.send_error(502)
        reply = proxy.upstream.request(self.command, path, content=body, headers=dict(self.headers))
        if proxy.loses_reply(path):
            return None
        self.send_response(reply.status_code)
        for name, value in reply.headers.items():
            if name not in _OWN_HEADERS:
                self.send_header(name, value)
        self.send_header("content-length", str(len(reply.content)))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(reply.content)
        return None

    do_GET = do_POST = do_PATCH = do_DELETE = relay  # noqa: N815

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    """`refuses` and `loses_reply` are asked about each path. A lost reply is that of a request that went through."""

    request_queue_size = 64
    # So that closing waits for the requests under way.
    daemon_threads = False

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}"
        self.upstream = httpx.Client(base_url=server.url, timeout=120, trust_env=False)
        self.refuses = self.loses_reply = lambda _path: False
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
        self.upstream.close()
