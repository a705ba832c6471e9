"""The review page's server in this process, and a forwarded port that leads to it."""

import socket
from contextlib import contextmanager, suppress
from threading import Thread
from urllib.parse import urlsplit

from tfr_dist import open_run
from tfr_dist.runs.page.desk import Desk
from tfr_dist.runs.page.server import serve


@contextmanager
def serving(run):
    desk = Desk(open_run(run))
    server, address = serve(desk, 0)
    Thread(target=server.serve_forever, args=(0.02,)).start()
    try:
        yield address
    finally:
        server.shutdown()
        desk.close()


class Tunnel:
    """As `ssh -L` gives: another port of this machine, whose bytes go unchanged to the server's."""

    def __init__(self, address):
        self._port, self._sockets = urlsplit(address).port, [socket.create_server(("127.0.0.1", 0))]
        own = self._sockets[0].getsockname()[1]
        self.address = address.replace(f"127.0.0.1:{self._port}", f"localhost:{own}")
        Thread(target=self._accept, daemon=True).start()

    def close(self):
        for own in self._sockets:
            with own, suppress(OSError):
                own.shutdown(socket.SHUT_RDWR)
        self._sockets = []

    def _accept(self):
        listener = self._sockets[0]
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self._sockets += ends
                for way in (ends, ends[::-1]):
                    Thread(target=self._pass_on, args=way, daemon=True).start()

    @staticmethod
    def _pass_on(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
