"""Damaged responses, which a real API server does not give, from a scripted HTTP/2 server."""

import gzip
import json
import socket
import ssl

import pytest

from harness.kubeconfig import write_kubeconfig
from harness.limits import CAPPED
from harness.pki import Authority
from harness.wait import DEFAULT_TIMEOUT

DATA, HEADERS, RST_STREAM, SETTINGS = 0, 1, 3, 4
END_STREAM, END_HEADERS = 1, 4
STATUS_200 = b"\x88"
GZIP = b"\x00\x10content-encoding\x04gzip"
PREFACE_BYTES = 24


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") \
        + payload


def response(stream, body, headers=b"", end=True):
    return frame(HEADERS, END_HEADERS, stream, STATUS_200 + headers) \
        + frame(DATA, END_STREAM if end else 0, stream, body)


def listing(*names):
    return json.dumps({
        "kind": "NamespaceList", "metadata": {"resourceVersion": "5"},
        "items": [{"metadata": {"name": name, "labels": {"value": "1"}}} for name in names],
    }).encode()


class Script:
    """The server's side of one connection."""

    def __init__(self, connection):
        self._connection = connection
        self._read = connection.makefile("rb").read
        self._read(PREFACE_BYTES)
        self.send(frame(SETTINGS, 0, 0))

    def send(self, frames):
        self._connection.sendall(frames)

    def next_request(self):
        """Returns its stream."""
        while True:
            header = self._read(9)
            self._read(int.from_bytes(header[:3], "big"))
            if header[3] == HEADERS:
                return int.from_bytes(header[5:], "big")

    def serve_list_and_watch(self, body, headers=b""):
        self.send(response(self.next_request(), body, headers))
        watch = self.next_request()
        self.send(response(watch, b"", end=False))
        return watch


@pytest.fixture
def server(tmp_path, cleanup):
    """A kubeconfig, and a function that accepts its next client and returns a Script."""
    authority = Authority(tmp_path)
    files = authority.server()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(files.cert, files.key)
    tls.set_alpn_protocols(["h2"])
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(DEFAULT_TIMEOUT)
    url = f"https://127.0.0.1:{listener.getsockname()[1]}"

    def accept():
        plain, _ = listener.accept()
        plain.settimeout(DEFAULT_TIMEOUT)
        return Script(cleanup.enter_context(tls.wrap_socket(plain, server_side=True)))

    return write_kubeconfig(tmp_path / "config", url, authority.cert, token="token"), accept


@pytest.fixture
def scripted(server, make_printer):
    """A Script, and a CachePrinter that has been told that it is connected."""
    kubeconfig, accept = server
    printer = make_printer(kubeconfig, "default")
    script = accept()
    script.send(response(script.next_request(), listing()))
    return script, printer


DAMAGED_LISTS = {
    "cut-short": (lambda stream: response(stream, listing()[:-1]), "not a complete list"),
    "no-items": (lambda stream: response(stream, b'{"metadata":{"resourceVersion":"5"}}'),
                 "not a complete list"),
    "reset": (lambda stream: response(stream, listing(), end=False)
              + frame(RST_STREAM, 0, stream, bytes(4)), "cut off"),
    "gzip-cut-short": (lambda stream: response(stream, gzip.compress(listing())[:-4], GZIP),
                       "gzip data is damaged"),
    "not-gzip": (lambda stream: response(stream, listing(), GZIP), "gzip data is damaged"),
    "gzip-bomb": (lambda stream: response(
        stream, gzip.compress(b'{"items":[{"metadata":{"name":"'), GZIP, end=False)
        + frame(DATA, 0, stream, gzip.compress(b"x" * 12_000_000)) * 2, "limit of 16 MiB"),
}


@pytest.mark.parametrize("damage", DAMAGED_LISTS)
def test_a_damaged_list_drops_nothing(scripted, damage):
    script, printer = scripted
    answer, reason = DAMAGED_LISTS[damage]
    watch = script.serve_list_and_watch(listing("a"))
    script.send(frame(DATA, 0, watch, b"not an event"))
    script.send(answer(script.next_request()))
    # In two gzip members, as a proxy may send it.
    whole = listing("a", "b")
    script.serve_list_and_watch(gzip.compress(whole[:70]) + gzip.compress(whole[70:]), GZIP)
    printer.wait_objects({"a": "1", "b": "1"})
    assert [change.get("put") for change in printer.changes()] == ["a", "b"]
    assert reason in printer.log()


def test_a_breach_of_the_protocol_ends_the_connection(scripted):
    script, printer = scripted
    script.serve_list_and_watch(listing("a"))
    printer.wait_objects({"a": "1"})
    script.send(frame(DATA, 0, 0, b"on no stream"))
    assert "reconnecting" in printer.wait_state("Waiting", "Connecting")


@pytest.mark.static
def test_a_reply_that_unpacks_to_much_is_refused_under_a_cap(server, make_orlop):
    kubeconfig, accept = server
    orlop = make_orlop(kubeconfig=kubeconfig, wrapper=CAPPED)
    script = accept()
    stream = script.next_request()
    script.send(frame(HEADERS, END_HEADERS, stream, STATUS_200 + GZIP)
                + frame(DATA, 0, stream, gzip.compress(b" " * 15_000_000)) * 4)
    orlop.wait_log("limit of 16 MiB")
    assert orlop.status()["healthy"] is False
