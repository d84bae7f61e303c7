"""HTTP/2 by hand, for what a real gRPC client would not send."""

import socket
import struct

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, SETTINGS, PING = 0, 1, 3, 4, 6
END_STREAM, END_HEADERS = 1, 4


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(str(path))
    return connection


def frame(kind, flags, payload, stream=1):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def call_headers(path, method="POST", content_type="application/grpc", authority="localhost",
                 stream=1):
    fields = {":method": method, ":scheme": "http", ":path": path, ":authority": authority,
              "content-type": content_type}
    block = b"".join(bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
                     for name, value in fields.items())
    return frame(HEADERS, END_HEADERS, block, stream)


def opening(path, **fields):
    """The start of a connection, up to the headers of its first call."""
    return PREFACE + frame(SETTINGS, 0, b"", 0) + call_headers(path, **fields)
