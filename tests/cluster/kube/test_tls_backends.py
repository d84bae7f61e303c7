"""What each TLS back end makes of a server's versions and algorithms."""

import contextlib
import json
import socket
import ssl

import pytest

from harness import http2
from harness.connection import wait_state
from harness.control_plane import ControlPlane
from harness.kubeconfig import write_kubeconfig
from harness.orlop import run_orlop
from harness.pki import Authority
from harness.storage_node import StorageNode
from harness.wait import DEFAULT_TIMEOUT

TLS12, TLS13 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
PACKAGE = "install the package orlop-mbedtls"
only_bearssl = pytest.mark.parametrize("tls_backend", ["bearssl"], indirect=True)
only_mbedtls = pytest.mark.parametrize("tls_backend", ["mbedtls"], indirect=True)
pytestmark = pytest.mark.usefixtures("tls_backend")


def tls_finding(orlop):
    result = run_orlop("doctor", *orlop.run_arguments()[1:], "--json", check=False)
    finding, = (each for each in json.loads(result.stdout)["findings"] if each["check"] == "TLS")
    return finding


@pytest.fixture(scope="module")
def fips():
    with ControlPlane(api_only=True, api_env={"GODEBUG": "fips140=on"}) as plane:
        yield plane


@pytest.mark.parametrize("user", ["certificate", "token"])
def test_a_server_in_fips_mode(fips, make_orlop, tls_backend, user):
    options = {"token": fips.token("fips")} if user == "token" else {}
    orlop = make_orlop(kubeconfig=fips.kubeconfig(**options), config={"apply": False})
    if tls_backend == "mbedtls":
        wait_state(orlop, "Connected")
        assert tls_finding(orlop)["level"] == "ok"
    else:
        message, finding = wait_state(orlop, "Unreachable"), tls_finding(orlop)
        for text in (message, finding["message"]):
            assert "FIPS mode" in text and "Extended Master Secret" in text and PACKAGE in text
        assert finding["level"] == "problem" and PACKAGE in finding["remedy"]


@only_mbedtls
def test_a_claim_is_bound_and_snapshotted(control_plane, api, make_orlop):
    node = StorageNode(api, make_orlop(control_plane))
    node.bound_claim("data")
    node.ready_snapshot("first", "data")


class Server:
    """OpenSSL, which unlike an API server can be held to one version and one cipher."""

    def __init__(self, directory, listener, make_orlop):
        self.ca = Authority(directory)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.set_alpn_protocols(["h2"])
        self._directory, self._listener, self._make_orlop = directory, listener, make_orlop

    def meet(self, version, certificate=None, **user):
        """Starts a daemon. Returns it, and whether it sent HTTP/2 on its first connection."""
        files = certificate or self.ca.server()
        self.tls.load_cert_chain(files.cert, files.key)
        self.tls.minimum_version = self.tls.maximum_version = version
        url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        user = {"certificate": user["client"]} if user else {"token": "token"}
        path = write_kubeconfig(self._directory / "config", url, self.ca.cert, **user)
        orlop = self._make_orlop(kubeconfig=path, config={"apply": False})
        plain, _ = self._listener.accept()
        plain.settimeout(DEFAULT_TIMEOUT)
        with plain, contextlib.suppress(ssl.SSLError, ConnectionError):
            with self.tls.wrap_socket(plain, server_side=True) as connection:
                return orlop, connection.recv(len(http2.PREFACE)) == http2.PREFACE
        return orlop, False

    def require_client_certificate(self):
        self.tls.verify_mode = ssl.CERT_REQUIRED
        self.tls.load_verify_locations(self.ca.cert)


@pytest.fixture
def server(tmp_path, cleanup, make_orlop):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(DEFAULT_TIMEOUT)
    return Server(tmp_path, listener, make_orlop)


@only_bearssl
def test_bearssl_names_the_package_for_tls_1_3(server):
    orlop, spoke = server.meet(TLS13)
    message = wait_state(orlop, "Unreachable")
    assert not spoke and "refuses TLS 1.2" in message
    assert PACKAGE in message and "--tls-min-version" in message
    orlop.stop()  # in the middle of a handshake that nobody answers


# With an RSA key OpenSSL signs by RSA-PSS, if the client offers that.
@pytest.mark.parametrize("key_type, cipher", [
    ("ec", "CHACHA20"), ("ec384", "AES256+AESGCM"), ("ec521", "AES128+AESGCM"),
    ("rsa", "AES128+AESGCM"), ("rsa", "CHACHA20")])
def test_tls_1_2(server, key_type, cipher):
    server.tls.set_ciphers(f"ECDHE+{cipher}")
    server.require_client_certificate()
    assert server.meet(TLS12, server.ca.server(key_type=key_type),
                       client=server.ca.client("user", key_type=key_type))[1]


@only_mbedtls
@pytest.mark.parametrize("curve", ["prime256v1", "secp384r1"])
def test_tls_1_3_only(server, curve):
    server.tls.set_ecdh_curve(curve)
    assert server.meet(TLS13)[1]


@pytest.mark.parametrize("tls_backend, version", [
    ("bearssl", TLS12), ("mbedtls", TLS12), ("mbedtls", TLS13)], indirect=["tls_backend"])
class TestEveryVersion:
    def test_an_impostor_gets_nothing(self, server, version, tmp_path):
        orlop, spoke = server.meet(version, Authority(tmp_path).server())
        assert not spoke and "not signed by" in wait_state(orlop, "Untrusted")

    def test_a_server_cannot_vouch_for_another(self, server, version, tmp_path):
        not_a_ca = Authority(tmp_path, "server", parent=server.ca, is_ca=False)
        orlop, spoke = server.meet(version, not_a_ca.server())
        assert not spoke and "not signed by" in wait_state(orlop, "Untrusted")

    def test_a_server_without_http2(self, server, version):
        server.tls.set_alpn_protocols(["http/1.1"])
        orlop, spoke = server.meet(version)
        assert not spoke and "does not offer HTTP/2" in wait_state(orlop, "Unreachable")

    def test_a_refused_client_certificate(self, server, version, tmp_path):
        server.require_client_certificate()
        orlop, spoke = server.meet(version, client=Authority(tmp_path, "other").client("user"))
        assert not spoke and "refused the client certificate" in wait_state(orlop, "Unauthorized")
