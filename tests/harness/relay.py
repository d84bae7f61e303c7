"""A TCP relay on loopback, for the faults of a network: cut, silent and rerouted connections."""

import contextlib
import socket
import threading


class Relay:
    """Forwards connections to `target_port`, which may change between connections."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.connections = 0
        self.bytes_relayed = 0
        self._sockets = []
        self._silenced = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def silence(self):
        """The present connections stay open and lose all that is sent on them."""
        self._silenced.update(self._sockets)

    def cut(self):
        """Ends the present connections."""
        ended, self._sockets = self._sockets, []
        for each in ended:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            self.connections += 1
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, \
                socket.create_connection(("127.0.0.1", self.target_port)) as server:
            self._sockets += [client, server]
            upstream = threading.Thread(target=self._copy, args=(client, server), daemon=True)
            upstream.start()
            self._copy(server, client)
            upstream.join()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if source not in self._silenced:
                    self.bytes_relayed += len(data)
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
