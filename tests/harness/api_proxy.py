"""An HTTP/2 proxy on loopback that ends TLS, so that it can spoil single requests and replies."""

import asyncio
import collections
import contextlib
import json
import socket
import ssl
import struct
import threading
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import h2.config
import h2.connection
import h2.errors
import h2.events
import h2.exceptions
from hyperframe.frame import GoAwayFrame

from .wait import DEFAULT_TIMEOUT

RETRY_AFTER_SECONDS = 1
PAUSE_SECONDS = 1

# The API server never sees these requests.
REFUSALS = {"429": 429, "500": 500, "502": 502, "503": 503, "504": 504}
# These strike only when the API server has accepted the request.
LOST_REPLIES = ("lost_reply_reset", "lost_reply_504", "lost_reply_disconnect")
CUT_REPLIES = ("reset_stream", "reset_connection")
# The second kind disowns the request that it answers.
GOAWAYS = ("goaway", "goaway_refusing")
# Faults that the client can see at once, or that end by themselves.
BRIEF_FAULTS = (*REFUSALS, *LOST_REPLIES, *CUT_REPLIES, *GOAWAYS, "pause")
# Only the client's own timers end these. Under the first three, pings are still answered.
STALLS = ("stall_request", "stall_reply", "stall_body", "stall_connection")


@dataclass
class Request:
    method: str
    target: str
    connection: int
    arrived: float
    body: bytes = b""
    fault: str = None  # the one chosen for it
    struck: float = None  # when that fault really happened
    status: int = None  # the API server's

    @property
    def is_watch(self):
        return "watch=true" in self.target

    @property
    def is_write(self):
        return self.method != "GET" and not self.path.endswith("accessreviews")

    @property
    def is_probe(self):
        return self.path == "/api/v1/namespaces"

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def subject(self):
        """What a request has in common with its retries."""
        return self.method, self.target.split("resourceVersion=")[0], self.body

    @property
    def sort(self):
        """What a write has in common with the same step for another object."""
        words = self.path.split("/")[3 if self.path.startswith("/api/") else 4:]
        words = words[2:] if words[0] == "namespaces" else words
        fields = [f"{key}.{inner}" for key, value in json.loads(self.body).items()
                  if isinstance(value, dict) for inner in value]
        return self.method, words[0], *words[2:], *sorted(fields)


class _Peer:
    """One end's HTTP/2 session. What is sent waits for the other side's window."""

    def __init__(self, reader, writer, client_side):
        self.reader, self.writer = reader, writer
        self.session = h2.connection.H2Connection(
            h2.config.H2Configuration(client_side=client_side, header_encoding="utf-8"))
        self.session.initiate_connection()
        self._unsent = collections.defaultdict(bytearray)
        self._ending = set()

    def send(self, stream, data=b"", end=False):
        self._unsent[stream] += data
        if end:
            self._ending.add(stream)

    def reset(self, stream, code):
        self.flush()
        with contextlib.suppress(h2.exceptions.ProtocolError):
            self.session.reset_stream(stream, code)

    def flush(self):
        for stream, data in list(self._unsent.items()):
            try:
                while size := min(len(data), self.session.local_flow_control_window(stream),
                                  self.session.max_outbound_frame_size):
                    self.session.send_data(stream, bytes(data[:size]))
                    del data[:size]
                if data:
                    continue
                if stream in self._ending:
                    self.session.end_stream(stream)
            except h2.exceptions.ProtocolError:
                pass  # the stream has been reset
            del self._unsent[stream]
            self._ending.discard(stream)
        if not self.writer.is_closing():
            self.writer.write(self.session.data_to_send())


class _Link:
    """A client's connection, and the one to the API server that serves it."""

    def __init__(self, proxy, number, client, server):
        self.proxy, self.number, self.client, self.server = proxy, number, client, server
        self.arriving = {}  # the headers and the request, by the client's stream
        self.forwarded = {}  # the client's stream and the request, by the server's stream
        self.last_stream = None  # once GOAWAY is sent
        self.deaf_until = 0

    async def pump(self, peer, handle):
        with contextlib.suppress(OSError, h2.exceptions.ProtocolError):
            self.flush()
            while data := await peer.reader.read(65536):
                if self.deaf_until == float("inf"):
                    continue
                await asyncio.sleep(max(0, self.deaf_until - time.monotonic()))
                for event in peer.session.receive_data(data):
                    if isinstance(event, h2.events.DataReceived):
                        peer.session.acknowledge_received_data(event.flow_controlled_length,
                                                               event.stream_id)
                    handle(event)
                self.flush()
        self.close()

    def flush(self):
        self.client.flush()
        self.server.flush()

    def close(self):
        self.client.writer.transport.abort()
        self.server.writer.transport.abort()

    def on_client_event(self, event):
        stream = getattr(event, "stream_id", None)
        if isinstance(event, h2.events.RequestReceived):
            fields = dict(event.headers)
            self.arriving[stream] = event.headers, Request(
                fields[":method"], fields[":path"], self.number, time.monotonic())
        elif isinstance(event, h2.events.DataReceived):
            self.arriving[stream][1].body += event.data
        elif isinstance(event, h2.events.StreamEnded):
            headers, request = self.arriving.pop(stream)
            if self.last_stream is None or stream <= self.last_stream:
                self.dispatch(stream, headers, request)
        elif isinstance(event, h2.events.StreamReset):
            for upstream in [key for key, value in self.forwarded.items() if value[0] == stream]:
                self.abandon(upstream)

    def dispatch(self, stream, headers, request):
        fault = request.fault = self.proxy.choose(request)
        self.proxy.requests.append(request)
        if fault in (*REFUSALS, *GOAWAYS, "pause", "stall_request", "stall_connection"):
            request.struck = time.monotonic()
        if fault in REFUSALS:
            self.refuse(stream, REFUSALS[fault])
        elif fault in GOAWAYS:
            # h2 would take its own GOAWAY for the end of the session.
            self.last_stream = stream if fault == "goaway" else max(stream - 2, 0)
            self.client.flush()
            self.client.writer.write(GoAwayFrame(last_stream_id=self.last_stream).serialize())
        elif fault in ("pause", "stall_connection"):
            self.deaf_until = request.struck + (PAUSE_SECONDS if fault == "pause" else float("inf"))
        if fault in (*REFUSALS, "goaway_refusing", "stall_request", "stall_connection"):
            return
        upstream = self.server.session.get_next_available_stream_id()
        self.server.session.send_headers(upstream, headers)
        self.server.send(upstream, request.body, end=True)
        self.forwarded[upstream] = stream, request

    def refuse(self, stream, status):
        headers = [(":status", str(status))]
        if status == 429:
            headers.append(("retry-after", str(RETRY_AFTER_SECONDS)))
        body = "<html>Bad Gateway</html>" if status == 502 else json.dumps({
            "kind": "Status", "apiVersion": "v1", "status": "Failure", "code": status,
            "message": f"the proxy answers {status}"})
        self.answer(stream, headers)
        self.client.send(stream, body.encode(), end=True)

    def answer(self, stream, headers):
        with contextlib.suppress(h2.exceptions.ProtocolError):  # the client may have cancelled
            self.client.session.send_headers(stream, headers)

    def on_server_event(self, event):
        if isinstance(event, h2.events.ConnectionTerminated):
            self.close()
        upstream = getattr(event, "stream_id", None)
        if upstream not in self.forwarded:
            return
        stream, request = self.forwarded[upstream]
        if isinstance(event, h2.events.ResponseReceived):
            request.status = int(dict(event.headers)[":status"])
            if request.status < 300 and request.fault in (*LOST_REPLIES, "stall_reply"):
                self.strike(upstream)
                return
            self.answer(stream, event.headers)
            if request.status < 300 and request.fault == "stall_body":
                self.strike(upstream)
        elif isinstance(event, h2.events.DataReceived):
            if request.fault in CUT_REPLIES and len(event.data) > 1:
                self.client.send(stream, event.data[:len(event.data) // 2])
                self.strike(upstream)
            else:
                self.client.send(stream, event.data)
        elif isinstance(event, h2.events.StreamEnded):
            self.client.send(stream, end=True)
            del self.forwarded[upstream]
        elif isinstance(event, h2.events.StreamReset):
            self.client.reset(stream, event.error_code)
            del self.forwarded[upstream]

    def abandon(self, upstream):
        del self.forwarded[upstream]
        self.server.reset(upstream, h2.errors.ErrorCodes.CANCEL)

    def strike(self, upstream):
        """Withholds the rest of a reply."""
        stream, request = self.forwarded[upstream]
        request.struck = time.monotonic()
        self.abandon(upstream)
        if request.fault in ("reset_stream", "lost_reply_reset"):
            self.client.reset(stream, h2.errors.ErrorCodes.INTERNAL_ERROR)
        elif request.fault == "lost_reply_504":
            self.refuse(stream, 504)
        elif request.fault in ("reset_connection", "lost_reply_disconnect"):
            self.flush()
            self.client.writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close()


class ApiProxy:
    """Stands before a control plane's API server. A client needs a token: see kubeconfig().

    `choose` gets each Request and returns the name of a fault, or None. It runs on the proxy's
    thread. `requests` lists all of them, oldest first.
    """

    def __init__(self, control_plane):
        self.choose = lambda request: None
        self.requests = []
        self.connections = 0
        self._plane = control_plane
        self._links = set()
        self._errors = []
        files = control_plane.serving_certificate
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(files.cert, files.key)
        self._dialling = ssl.create_default_context(cafile=control_plane.ca.cert)
        for context in (serving, self._dialling):
            context.set_alpn_protocols(["h2"])
        self._loop = asyncio.new_event_loop()
        self._listener = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=serving))
        self.url = f"https://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result(DEFAULT_TIMEOUT)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(DEFAULT_TIMEOUT)
        self._loop.close()
        if self._errors:
            raise self._errors[0]

    def kubeconfig(self):
        """An administrator's, which connects through the proxy."""
        return self._plane.kubeconfig(server=self.url, token=self._plane.token("proxied"))

    @property
    def open_connections(self):
        return len(self._links)

    def heal(self):
        self.choose = lambda request: None

    def disconnect(self):
        self._loop.call_soon_threadsafe(lambda: [link.close() for link in self._links])

    def struck(self):
        """How often each fault has really happened."""
        return collections.Counter(each.fault for each in list(self.requests) if each.struck)

    def report(self, last=150):
        return "".join(
            f"{each.arrived:.2f} #{each.connection} {each.method} {each.target[:130]} "
            f"{each.status} {each.fault if each.struck else ''}\n"
            for each in self.requests[-last:])

    async def _serve(self, reader, writer):
        self.connections += 1
        number = self.connections
        try:
            upstream = await asyncio.open_connection("127.0.0.1", self._plane.port,
                                                     ssl=self._dialling)
        except OSError:
            writer.transport.abort()
            return
        link = _Link(self, number, _Peer(reader, writer, False), _Peer(*upstream, True))
        self._links.add(link)
        try:
            await asyncio.gather(link.pump(link.client, link.on_client_event),
                                 link.pump(link.server, link.on_server_event))
        except Exception as error:  # a bug here must not pass for one more fault
            self._errors.append(error)
        finally:
            link.close()
            self._links.discard(link)

    async def _shut_down(self):
        self._listener.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
