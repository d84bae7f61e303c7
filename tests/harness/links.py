"""What may lie between a client and a backup server: a TCP link, a proxy and an HTTP front.

Each is a context manager that listens on loopback. repository.through() takes any of them.
"""

import base64
import contextlib
import http.client
import http.server
import math
import re
import socket
import ssl
import threading
import time
from dataclasses import dataclass
from email.utils import formatdate

from .relay import Relay

# Clients pass a proxy by for a loopback address, so a Proxy also knows loopback by this name.
PROXIED_HOST = "backup.test"


class Link(Relay):
    """A TCP link to `target.port`. `sent` counts the bytes from clients and `received` those to
    them. cut() ends the present connections and silence() stalls them."""

    def __init__(self, target):
        self.sent = self.received = 0
        self.is_down = False
        self._lock = threading.Lock()
        self._limits = {}
        self._stay_down = False
        super().__init__(target.port)
        self.port = self._listener.getsockname()[1]

    def cut_after(self, sent=math.inf, received=math.inf, stay_down=False):
        """Cuts once, when so many more bytes have passed in either direction."""
        with self._lock:
            self._limits = {"sent": self.sent + sent, "received": self.received + received}
            self._stay_down = stay_down

    def down(self):
        """Cuts, and ends each new connection at once until mend()."""
        self.is_down = True
        self.cut()

    def mend(self):
        """Also calls off a cut_after()."""
        with self._lock:
            self._limits, self.is_down = {}, False

    def _serve(self, client):
        if self.is_down:
            client.close()
        else:
            super()._serve(client)

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            counter = "sent" if source.getsockname()[1] == self.port else "received"
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if source in self._silenced:
                    continue
                with self._lock:
                    if self.is_down:
                        break
                    count = getattr(self, counter)
                    room = self._limits.get(counter, math.inf) - count
                    is_last = len(data) >= room
                    if is_last:
                        data, self._limits, self.is_down = data[:room], {}, self._stay_down
                    setattr(self, counter, count + len(data))
                try:
                    sink.sendall(data)
                finally:
                    if is_last:
                        self.cut()
                if is_last:
                    break
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def log_message(self, *_):
        pass

    def answer(self, status, headers=(), body=b""):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Proxy(_Server):
    """An HTTP CONNECT proxy that connects only to loopback, and answers 403 for other hosts.

    login    "USER:PASSWORD" to demand; 407 without it
    url      for HTTPS_PROXY, with the login
    targets  the "HOST:PORT" of every request, refused or not
    """

    def __init__(self, login=None):
        self.login = login
        self.targets = []
        super().__init__(_ProxyHandler)
        self.url = f"http://{login + '@' if login else ''}127.0.0.1:{self.port}"


class _ProxyHandler(_Handler):
    def do_CONNECT(self):
        self.close_connection = True
        self.server.targets.append(self.path)
        host, _, port = self.path.rpartition(":")
        login, empty = self.server.login, ("Content-Length", "0")
        if login and (self.headers["Proxy-Authorization"]
                      != f"Basic {base64.b64encode(login.encode()).decode()}"):
            return self.answer(407, [("Proxy-Authenticate", 'Basic realm="test"'), empty])
        if host not in ("127.0.0.1", "localhost", PROXIED_HOST) or not port.isdigit():
            return self.answer(403, [empty])
        try:
            server = socket.create_connection(("127.0.0.1", int(port)))
        except OSError:
            return self.answer(502, [empty])
        with server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.answer(200)
            back = threading.Thread(target=_pump, args=(server.recv, self.connection), daemon=True)
            back.start()
            _pump(self.rfile.read1, server)
            back.join()


def _pump(read, sink):
    with contextlib.suppress(OSError):
        while data := read(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


@dataclass
class Request:
    """`path` includes the query. `sent` and `received` are the sizes of the two bodies."""
    method: str
    path: str
    headers: http.client.HTTPMessage
    sent: int
    status: int
    received: int


@dataclass
class Fault:
    """Which requests to spoil, and how.

    method, path  the method, and a regular expression to search the path for; any if not given
    skip, times   lets `skip` such requests pass and then spoils `times`, which may be math.inf
    status        answers with this, `headers` and `body`, and leaves the server out of it
    forward       with `status`: the server does carry the request out, but its answer is lost
    truncate      announces the whole body, sends this many bytes of it, and hangs up
    date_shift    seconds to add to the Date header
    hits          how many it has spoiled
    """
    method: str = None
    path: str = ""
    skip: int = 0
    times: float = 1
    status: int = None
    headers: dict = None
    body: bytes = b""
    forward: bool = False
    truncate: int = None
    date_shift: float = None
    hits: int = 0

    def takes(self, method, path):
        if self.method not in (None, method) or not re.search(self.path, path):
            return False
        self.skip -= 1
        if self.skip >= 0 or self.hits >= self.times:
            return False
        self.hits += 1
        return True


class Front(_Server):
    """Ends TLS with the certificate of a repository's server, and passes HTTP/1.1 on to it.
    `requests` gets each Request before the client gets its answer, and so does `observer`, a
    function that may be set."""

    def __init__(self, repository, certificate=None):
        self.requests = []
        self.faults = []
        self.observer = None
        self.target_port = repository.port
        self.target_tls = ssl.create_default_context(cafile=repository.ca_file)
        self._lock = threading.Lock()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate = certificate or repository.server.certificate
        self._tls.load_cert_chain(certificate.cert, certificate.key)
        self._tls.set_alpn_protocols(["http/1.1"])
        super().__init__(_FrontHandler)

    def inject(self, **options):
        """Adds a Fault and returns it. The first in `faults` that takes a request spoils it."""
        fault = Fault(**options)
        self.faults.append(fault)
        return fault

    def fault_for(self, method, path):
        with self._lock:
            return next((each for each in self.faults if each.takes(method, path)), Fault())

    def get_request(self):
        client, address = super().get_request()
        return self._tls.wrap_socket(client, server_side=True,
                                     do_handshake_on_connect=False), address


class _FrontHandler(_Handler):
    def _serve(self):
        sent = self._read_body()
        fault = self.server.fault_for(self.command, self.path)
        if fault.status is None or fault.forward:
            status, headers, body = self._forward(sent)
        if fault.status is not None:
            status, body = fault.status, fault.body
            headers = {"Date": formatdate(usegmt=True)} | (fault.headers or {})
        if fault.date_shift is not None:
            headers["Date"] = formatdate(time.time() + fault.date_shift, usegmt=True)
        if status != 204:
            headers.setdefault("Content-Length", str(len(body)))
        body = b"" if self.command == "HEAD" else body[:fault.truncate]
        self.close_connection |= fault.truncate is not None
        request = Request(self.command, self.path, self.headers, len(sent), status, len(body))
        self.server.requests.append(request)
        if observer := self.server.observer:
            observer(request)
        self.answer(status, headers.items(), body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _read(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise http.client.IncompleteRead(data)
        return data

    def _read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self._read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0] or self._read(1), 16):
            chunks.append(self._read(size + 2)[:-2])
        http.client.parse_headers(self.rfile)
        return b"".join(chunks)

    def _forward(self, body):
        """Host stays as the client sent it, since an S3 signature covers it."""
        connection = http.client.HTTPSConnection("127.0.0.1", self.server.target_port,
                                                 context=self.server.target_tls)
        with contextlib.closing(connection):
            connection.request(self.command, self.path, body, _end_to_end(self.headers))
            response = connection.getresponse()
            return response.status, _end_to_end(response.headers), response.read()


def _end_to_end(headers):
    return {name: value for name, value in headers.items()
            if name.lower() not in ("connection", "expect", "transfer-encoding")}
