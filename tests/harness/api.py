"""A small Kubernetes client that deals in plain dicts and addresses objects by kind."""

import contextlib
import http.client
import json
import socket
import ssl
import threading
from urllib.parse import quote, urlencode

import yaml

from .paths import kubernetes_binary
from .process import run
from .wait import DEFAULT_TIMEOUT, NotYet, wait_for

# The API server keeps a good certificate for this name whatever it shows other clients.
SERVER_NAME = "harness.test"
ALL_NAMESPACES = "*"

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}


class ApiError(NotYet):
    """A refusal by the API server; `code` is the HTTP status."""

    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


@contextlib.contextmanager
def ignoring(*codes):
    try:
        yield
    except ApiError as error:
        if error.code not in codes:
            raise


class _Connection(http.client.HTTPConnection):
    def __init__(self, port, tls, server_name):
        super().__init__("127.0.0.1", port, timeout=DEFAULT_TIMEOUT)
        self._tls, self._server_name = tls, server_name

    def connect(self):
        plain = socket.create_connection((self.host, self.port), self.timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock = self._tls.wrap_socket(plain, server_hostname=self._server_name)


class Api:
    """One user's view of a control plane; get it from ControlPlane.api(). Thread-safe.

    Namespaced objects are in self.namespace unless a call or the object names another.
    """

    def __init__(self, port, ca, certificate, kubeconfig, namespace="default",
                 server_name=SERVER_NAME):
        self.namespace = namespace
        self.kubeconfig = kubeconfig
        self.created = []  # (kind, name, namespace) of all that create() made
        self._port, self._server_name = port, server_name
        self._tls = ssl.create_default_context(cafile=ca)
        self._tls.load_cert_chain(certificate.cert, certificate.key)
        self._local = threading.local()
        self._kinds = {}

    def create(self, obj, **query):
        path = self.path(obj["kind"], namespace=obj["metadata"].get("namespace"))
        made = self.request("POST", path, obj, query)
        self.created.append((obj["kind"], made["metadata"]["name"],
                             made["metadata"].get("namespace")))
        return made

    def get(self, kind, name, namespace=None):
        return self.request("GET", self.path(kind, name, namespace))

    def find(self, kind, name, namespace=None):
        """Like get(), but None if there is no such object."""
        with ignoring(404):
            return self.get(kind, name, namespace)
        return None

    def list(self, kind, namespace=None, **query):
        """The objects of a kind. namespace may be ALL_NAMESPACES; query: labelSelector=..."""
        reply = self.request("GET", self.path(kind, namespace=namespace), query=query)
        return [{"apiVersion": reply["apiVersion"], "kind": kind, **item}
                for item in reply["items"]]

    def watch(self, kind, namespace=None):
        """Yields (type, object) for what exists and then for each change, until the server goes."""
        connection = _Connection(self._port, self._tls, self._server_name)
        path = self.path(kind, namespace=namespace)
        connection.request("GET", f"{path}?watch=true&resourceVersion=0&timeoutSeconds=86400")
        connection.sock.settimeout(None)
        ended = (OSError, http.client.HTTPException)
        with contextlib.closing(connection), contextlib.suppress(*ended):
            for line in connection.getresponse():
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    def replace(self, obj, subresource=None):
        return self.request("PUT", self._path_of(obj, subresource), obj)

    def patch(self, kind, name, patch, namespace=None, subresource=None, style="merge"):
        """style is "merge", "json" or "strategic"."""
        return self.request("PATCH", self.path(kind, name, namespace, subresource), patch,
                            headers={"Content-Type": _PATCH_TYPES[style]})

    def patch_status(self, kind, name, status, namespace=None):
        return self.patch(kind, name, {"status": status}, namespace, "status")

    def apply(self, obj, manager="test", force=True):
        """Server-side apply."""
        return self.request("PATCH", self._path_of(obj), obj,
                            {"fieldManager": manager, "force": json.dumps(force)},
                            {"Content-Type": "application/apply-patch+yaml"})

    def delete(self, kind, name, namespace=None, **query):
        """Asks for deletion; finalizers may hold the object. See wait_gone()."""
        return self.request("DELETE", self.path(kind, name, namespace), query=query)

    def purge(self, kind, name, namespace=None):
        """Removes an object, if it exists, whatever its finalizers."""
        with ignoring(404):
            self.delete(kind, name, namespace, gracePeriodSeconds=0)
            self.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)

    def events(self, obj, reason=None):
        """The events about an object as the server returned it, optionally of one reason."""
        selector = f"involvedObject.uid={obj['metadata']['uid']}"
        found = self.list("Event", ALL_NAMESPACES, fieldSelector=selector)
        return [event for event in found if reason in (None, event.get("reason"))]

    def wait(self, kind, name, description, test, namespace=None, timeout=DEFAULT_TIMEOUT):
        """Returns the object once test(object) is true. A timeout shows it and its events."""
        __tracebackhide__ = True

        def probe():
            obj = self.get(kind, name, namespace)
            return obj if test(obj) else None

        return self._wait(kind, name, namespace, description, probe, timeout)

    def wait_bound(self, claim, namespace=None, timeout=DEFAULT_TIMEOUT):
        return self.wait("PersistentVolumeClaim", claim, "be bound",
                         lambda obj: obj["status"]["phase"] == "Bound", namespace, timeout)

    def wait_ready_to_use(self, snapshot, namespace=None, timeout=DEFAULT_TIMEOUT):
        return self.wait("VolumeSnapshot", snapshot, "be ready to use",
                         lambda obj: obj["status"]["readyToUse"], namespace, timeout)

    def wait_gone(self, kind, name, namespace=None, timeout=DEFAULT_TIMEOUT):
        self._wait(kind, name, namespace, "be gone",
                   lambda: self.find(kind, name, namespace) is None, timeout)

    def wait_event(self, obj, reason, timeout=DEFAULT_TIMEOUT):
        """Returns the first event of that reason about the object."""
        meta = obj["metadata"]
        return self._wait(obj["kind"], meta["name"], meta.get("namespace"),
                          f"get an event {reason}", lambda: self.events(obj, reason), timeout)[0]

    def wait_served(self, kind, timeout=DEFAULT_TIMEOUT):
        """Waits until a custom resource's definition is in force."""
        wait_for(f"the API server to serve {kind}", lambda: self.list(kind) is not None, timeout)

    def describe(self, kind, name, namespace=None):
        """An object and its events as text, for failure messages."""
        obj = self.find(kind, name, namespace)
        if obj is None:
            return f"{kind} {name} does not exist"
        obj["metadata"].pop("managedFields", None)
        return yaml.safe_dump(obj) + "".join(
            f"event {event.get('reason')}: {event.get('message')}\n" for event in self.events(obj))

    def kubectl(self, *args, **options):
        """Runs kubectl and returns the finished process; options as for process.run()."""
        __tracebackhide__ = True
        return run(kubernetes_binary("kubectl"), "--kubeconfig", self.kubeconfig,
                   "--cache-dir", self.kubeconfig.parent / "kubectl-cache",
                   "--namespace", self.namespace, *args, **options)

    def path(self, kind, name=None, namespace=None, subresource=None):
        if kind not in self._kinds:
            self._discover()
        if kind not in self._kinds:
            raise ApiError(404, f"the API server does not serve {kind}")
        prefix, plural, namespaced = self._kinds[kind]
        namespace = namespace or self.namespace
        scope = f"namespaces/{namespace}" if namespaced and namespace != ALL_NAMESPACES else None
        return "/".join(filter(None, [prefix, scope, plural, name and quote(name), subresource]))

    def request(self, method, path, body=None, query=None, headers=None):
        """One raw request. Returns the decoded JSON, or else the text; raises ApiError."""
        target = f"{path}?{urlencode(query)}" if query else path
        response, data = self._exchange(
            method, target, None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json", **(headers or {})})
        is_json = response.getheader("Content-Type", "").startswith("application/json")
        reply = json.loads(data) if is_json else data.decode(errors="replace")
        if response.status >= 400:
            raise ApiError(response.status,
                           f"{method} {path}: {reply.get('message') if is_json else reply}")
        return reply

    def _exchange(self, method, target, body, headers):
        if not hasattr(self._local, "connection"):
            self._local.connection = _Connection(self._port, self._tls, self._server_name)
        connection = self._local.connection
        while True:
            reused = connection.sock is not None
            try:
                connection.request(method, target, body, headers)
                response = connection.getresponse()
                return response, response.read()
            except (ConnectionError, ssl.SSLError, http.client.HTTPException) as error:
                connection.close()
                if not reused:  # a kept connection may just predate a restart
                    raise ConnectionError(f"{method} {target}: {error}") from error

    def _discover(self):
        kinds = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, headers={"Accept": _DISCOVERY})["items"]:
                for version in group["versions"]:  # the preferred one comes first
                    prefix = "/".join(filter(None, [
                        root, group["metadata"].get("name"), version["version"]]))
                    for resource in version.get("resources", []):
                        kinds.setdefault(resource["responseKind"]["kind"], (
                            prefix, resource["resource"], resource["scope"] == "Namespaced"))
        self._kinds = kinds

    def _path_of(self, obj, subresource=None):
        meta = obj["metadata"]
        return self.path(obj["kind"], meta["name"], meta.get("namespace"), subresource)

    def _wait(self, kind, name, namespace, description, probe, timeout):
        __tracebackhide__ = True
        try:
            return wait_for(f"{kind} {name} to {description}", probe, timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.describe(kind, name, namespace)}") from None
