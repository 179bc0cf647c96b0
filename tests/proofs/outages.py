"""A PostgreSQL behind a proxy of the test's own, and the ways in which it can be taken away."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.servers import eventually, ok


class _Relay(BaseRequestHandler):
    def handle(self):
        proxy, client, cuts = self.server, self.request, self.server.cuts
        with suppress(OSError), socket.create_connection(("127.0.0.1", proxy.target_port)) as database:
            for end in (client, database):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while proxy.cuts == cuts and not proxy.is_cut:
                for source in select.select([client, database], [], [], 0.05)[0]:
                    if not (data := source.recv(1 << 16)) or proxy.cuts != cuts:
                        return
                    if source is client:
                        database.sendall(data)
                    elif not proxy.loses_replies:
                        client.sendall(data)


class Proxy(ThreadingTCPServer):
    """Raising `cuts` ends every open connection."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target_port, self.cuts, self.is_cut, self.loses_replies = target_port, 0, False, False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class FlakyDatabase:
    OUTAGES = ("cut_off", "restarted", "paused", "replies_lost")

    def __init__(self, cluster):
        self.cluster, self.proxy, self.direct_url = cluster, Proxy(cluster.port), cluster.new_database()
        # The shortest timeout that libpq takes, so that a silent database is soon found out.
        self.url = self.direct_url.replace(f":{cluster.port}/", f":{self.proxy.server_address[1]}/")
        self.url += "?connect_timeout=2"

    def close(self):
        self.proxy.is_cut = True
        self.proxy.shutdown()
        self.proxy.server_close()

    def paused(self):
        return self.cluster.paused()

    @contextmanager
    def restarted(self):
        self.cluster.crash()
        try:
            yield
        finally:
            self.cluster.start()

    @contextmanager
    def cut_off(self):
        self.proxy.is_cut = True
        try:
            yield
        finally:
            self.proxy.is_cut = False

    @contextmanager
    def replies_lost(self):
        """The database still gets its statements, so it may carry out a commit that nobody hears of."""
        self.proxy.loses_replies = True
        try:
            yield
        finally:
            self.proxy.cuts += 1
            self.proxy.loses_replies = False


def await_store(server, state):
    eventually(lambda: ok(server.http.get("/readyz"))["store"] == state)
