"""Places to keep a backup repository: a directory, restic's REST server and MinIO."""

import atexit
import base64
import copy
import functools
import hashlib
import hmac
import http.client
import os
import secrets
import ssl
import time
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from . import mounts, paths
from .control_plane import ADDRESS_IN_GUEST
from .links import PROXIED_HOST, Proxy
from .pki import Authority
from .process import Process, free_port, read_log
from .wait import wait_for

KINDS = ("directory", "rest", "s3")
BUCKET = "backups"
REGION = "us-east-1"


def new_repository(kind, **options):
    """An empty place of one of KINDS, not yet initialized. The options are RestServer's."""
    if kind == "directory":
        return DirectoryRepository(**options)
    if kind == "s3":
        return S3Repository(_shared(Minio, **options))
    if kind != "rest":
        raise ValueError(f"{kind!r} is none of {KINDS}")
    # A quota counts all that a server holds, so such a server is not shared.
    return RestRepository(RestServer(**options) if options.get("max_size")
                          else _shared(RestServer, **options))


@functools.cache
def _shared(server_class, **options):
    return server_class(**options)


@functools.cache
def _scratch():
    path = mounts.scratch_directory("backups")
    atexit.register(mounts.remove_scratch_directory, path)
    return path


def _new_directory(purpose):
    path = _scratch() / f"{purpose}-{secrets.token_hex(4)}"
    path.mkdir()
    return path


def _write_secret(path, text):
    path.touch(0o600)
    path.write_text(text)
    return path


class Server:
    """A TLS server on loopback with one login. It lasts as long as the test process."""

    def __init__(self):
        self.directory = _new_directory("server")
        self.data = self.directory / "data"
        self.data.mkdir()
        self.port = free_port()
        self.user, self.secret = "tester", secrets.token_hex(16)
        authority = Authority(self.directory)
        self.ca_file = authority.cert
        self.certificate = authority.server(
            ("localhost", "127.0.0.1", ADDRESS_IN_GUEST, PROXIED_HOST))

    def log(self, last_lines=60):
        return read_log(self.directory / "log", last_lines)

    def _start(self, argv, env, is_ready):
        self.process = Process(argv, self.directory / "log", {"PATH": os.environ["PATH"], **env})
        atexit.register(self.process.kill)
        wait_for(f"{self.process.name} to serve",
                 lambda: self.process.require_running() or is_ready())

    def _request(self, method, target, body=None, headers=None):
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=60,
            context=ssl.create_default_context(cafile=self.ca_file))
        try:
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()


class RestServer(Server):
    """append_only  refuses to delete anything but locks
    max_size     a quota in bytes; it does not see what is changed behind the server's back
    """

    def __init__(self, append_only=False, max_size=None):
        super().__init__()
        self.credentials = {"RESTIC_REST_USERNAME": self.user, "RESTIC_REST_PASSWORD": self.secret}
        digest = base64.b64encode(hashlib.sha1(self.secret.encode()).digest()).decode()
        logins = _write_secret(self.directory / "htpasswd", f"{self.user}:{{SHA}}{digest}\n")
        self._start([paths.rest_server_binary(), "--listen", f"127.0.0.1:{self.port}",
                     "--path", self.data, "--htpasswd-file", logins, "--log", "-", "--tls",
                     "--tls-cert", self.certificate.cert, "--tls-key", self.certificate.key,
                     *(["--append-only"] if append_only else []),
                     *(["--max-size", max_size] if max_size else [])],
                    {}, lambda: self._request("GET", "/config")[0] == 401)


class Minio(Server):
    def __init__(self):
        super().__init__()
        self.credentials = {"AWS_ACCESS_KEY_ID": self.user, "AWS_SECRET_ACCESS_KEY": self.secret}
        certs = self.directory / "certs"
        certs.mkdir()
        os.link(self.certificate.cert, certs / "public.crt")
        os.link(self.certificate.key, certs / "private.key")
        self._start([paths.minio_binary(), "server", "--address", f"127.0.0.1:{self.port}",
                     "--certs-dir", certs, self.data],
                    {"HOME": str(self.directory), "MINIO_UPDATE": "off", "MINIO_BROWSER": "off",
                     "MINIO_ROOT_USER": self.user, "MINIO_ROOT_PASSWORD": self.secret},
                    lambda: self.call("PUT") == b"")

    def call(self, method, key="", body=b"", query=None):
        """Makes a signed request about BUCKET or one of its keys, which must succeed."""
        path = quote(f"/{BUCKET}/{key}")
        query = urlencode(sorted((query or {}).items()), quote_via=quote)
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{now[:8]}/{REGION}/s3/aws4_request"
        payload = hashlib.sha256(body).hexdigest()
        headers = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": payload,
                   "x-amz-date": now}
        names = ";".join(headers)
        canonical = "\n".join([method, path, query, *map(":".join, headers.items()), "", names,
                               payload])
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        signature = f"AWS4{self.secret}".encode()
        for part in (*scope.split("/"), text):
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (f"AWS4-HMAC-SHA256 Credential={self.user}/{scope}, "
                                    f"SignedHeaders={names}, Signature={signature.hex()}")
        status, answer = self._request(method, f"{path}?{query}", body, headers)
        if status == 404:
            raise FileNotFoundError(f"{method} {path}: {answer.decode()}")
        assert status in (200, 204), f"{method} {path}: {status} {answer.decode()}"
        return answer


class Repository:
    """What a client needs to reach one repository, and a way to its files that no client sees.

    files(prefix) returns {name: size}, with names such as "config" and "data/3f/3f09...".
    read(name), write(name, data) and delete(name) take those names.
    """

    server = credentials_file = ca_file = proxy = None

    def __init__(self):
        self._directory = _new_directory("repository")
        self.name = self._directory.name
        self.password_file = _write_secret(self._directory / "password",
                                           secrets.token_hex(16) + "\n")

    def _options(self):
        return [(flag, key, str(value)) for flag, key, value in (
            ("--repository", "repository", self.address),
            ("--password-file", "passwordFile", self.password_file),
            ("--credentials-file", "credentialsFile", self.credentials_file),
            ("--ca-file", "caFile", self.ca_file)) if value]

    def flags(self):
        """Orlop's flags for this repository."""
        return [word for flag, _, value in self._options() for word in (flag, value)]

    def settings(self):
        """The same as the `backup` mapping of Orlop's configuration."""
        return {key: value for _, key, value in self._options()}


class _FilesBelowPath:
    def files(self, prefix=""):
        found = {}
        for directory, _, names in os.walk(self.path):
            for path in (os.path.join(directory, name) for name in names):
                try:
                    found[os.path.relpath(path, self.path)] = os.stat(path).st_size
                except FileNotFoundError:  # a client is at work
                    continue
        return {name: found[name] for name in sorted(found) if name.startswith(prefix)}

    def read(self, name):
        return (self.path / name).read_bytes()

    def write(self, name, data):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # restic makes its files read-only
        path.write_bytes(data)

    def delete(self, name):
        (self.path / name).unlink()


class DirectoryRepository(_FilesBelowPath, Repository):
    """In `path`, or else in a new empty directory."""

    def __init__(self, path=None):
        super().__init__()
        self.path = path or _new_directory("files")
        self.address = str(self.path)


class ServedRepository(Repository):
    def __init__(self, server):
        super().__init__()
        self.server, self.ca_file = server, server.ca_file
        self.host, self.port = "127.0.0.1", server.port
        self.credentials_file = _write_secret(self._directory / "credentials", "".join(
            f"{key}={value}\n" for key, value in server.credentials.items()))

    @property
    def address(self):
        return self._address(self.host)

    def through(self, link):
        """The same repository behind a Link, a Front or a Proxy."""
        other = copy.copy(self)
        if isinstance(link, Proxy):
            other.host, other.proxy = PROXIED_HOST, link
        else:
            other.port = link.port
        return other

    @property
    def guest_address(self):
        """The address in a Guest that has guest_forward among its `forwards`."""
        return self._address(ADDRESS_IN_GUEST)

    @property
    def guest_forward(self):
        return (f"guestfwd=tcp:{ADDRESS_IN_GUEST}:{self.port}"
                f"-cmd:socat -lf/dev/null - TCP:127.0.0.1:{self.port},,nodelay")


class RestRepository(_FilesBelowPath, ServedRepository):
    @property
    def path(self):
        return self.server.data / self.name

    def _address(self, host):
        return f"rest:https://{host}:{self.port}/{self.name}"


class S3Repository(ServedRepository):
    def _address(self, host):
        return f"s3:https://{host}:{self.port}/{BUCKET}/{self.name}"

    def files(self, prefix=""):
        found, query = {}, {"list-type": "2", "prefix": f"{self.name}/{prefix}"}
        while True:
            page = ElementTree.fromstring(self.server.call("GET", query=query))
            for entry in page.findall("{*}Contents"):
                name = entry.findtext("{*}Key").removeprefix(f"{self.name}/")
                found[name] = int(entry.findtext("{*}Size"))
            if page.findtext("{*}IsTruncated") != "true":
                return found
            query["continuation-token"] = page.findtext("{*}NextContinuationToken")

    def read(self, name):
        return self.server.call("GET", f"{self.name}/{name}")

    def write(self, name, data):
        self.server.call("PUT", f"{self.name}/{name}", data)

    def delete(self, name):
        # S3 reports success for deleting a key that does not exist.
        self.server.call("HEAD", f"{self.name}/{name}")
        self.server.call("DELETE", f"{self.name}/{name}")
