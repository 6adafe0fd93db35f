"""The network between a worker and its servers: a proxy on loopback that can be made to fail."""

import contextlib
import socket
import threading


class TcpProxy:
    """Connects each client to the first of `ports` that accepts, as a load balancer would."""

    def __init__(self, *ports):
        self.ports = ports
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._open = set()
        self._is_down = False
        self._loses_replies_to = None

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        close(self._listener)
        self._cut()

    @contextlib.contextmanager
    def outage(self):
        self._is_down = True
        self._cut()
        try:
            yield
        finally:
            self._is_down = False

    @contextlib.contextmanager
    def lost_replies(self, only_to=b""):
        """The server acts on each request, but the client gets no reply."""
        self._loses_replies_to = only_to
        try:
            yield
        finally:
            self._loses_replies_to = None

    def _cut(self):
        for connection in list(self._open):
            close(connection)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        request = b""

        def note_request(data):
            nonlocal request
            request = data if data.startswith((b"GET /", b"POST /", b"PUT /")) else request

        def is_lost(_reply):
            return (wanted := self._loses_replies_to) is not None and wanted in request

        for port in self.ports:
            try:
                server = socket.create_connection(("127.0.0.1", port))
            except OSError:
                continue
            threading.Thread(target=self._pump, args=(server, client, is_lost), daemon=True).start()
            self._pump(client, server, note_request)
            return
        close(client)

    def _pump(self, source, sink, is_lost):
        self._open.add(source)
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(2**16)) and not (self._is_down or is_lost(data)):
                sink.sendall(data)
        self._open.discard(source)
        close(source)
        close(sink)


def close(connection):
    """Also wakes a thread that is reading from it."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
