"""The daemon's connection to a real API server, as `orlop status` reports it."""

import ssl
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.x509.oid import ExtendedKeyUsageOID

from harness.connection import wait_state
from harness.control_plane import ControlPlane
from harness.objects import unique_name
from harness.orlop import run_orlop
from harness.pki import Authority, Certificate
from harness.process import free_port
from harness.wait import wait_for

pytestmark = pytest.mark.usefixtures("tls_backend")

YESTERDAY = {"not_before": timedelta(days=-2), "not_after": timedelta(days=-1)}
TOMORROW = {"not_before": timedelta(days=1), "not_after": timedelta(days=2)}
# Critical extensions.
ENCIPHERMENT = [(x509.KeyUsage(False, False, True, *[False] * 6), True)]
FOR_SERVERS = [(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), True)]
FOR_CLIENTS = [(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), True)]
CONSTRAINED = [(x509.NameConstraints([x509.DNSName("other.test")], None), True)]


def with_flag_altered(files):
    """Changes the byte that marks the extended key usage as critical, and so breaks the
    signature."""
    der, flag = ssl.PEM_cert_to_DER_cert(files.cert.read_text()), b"\x55\x1d\x25\x01\x01"
    assert der.count(flag + b"\xff") == 1
    files.cert.write_text(ssl.DER_cert_to_PEM_cert(der.replace(flag + b"\xff", flag + b"\x00")))
    return files


def followed_by(files, authority):
    files.cert.write_text(files.cert.read_text() + authority.cert.read_text())
    return files


class Plane(ControlPlane):
    """Shows another certificate to whoever asks for one of the names below, which spares a
    restart for each."""

    def __init__(self):
        super().__init__(api_only=True, ca_key_type="rsa")
        intermediate = Authority(self.directory, "intermediate", "ec384", parent=self.ca)
        impostor = Authority(self.directory, "cluster-ca", "rsa")
        self.serving_certificate = self.ca.server(["localhost", "127.0.0.1", "::1"])

        def under_a_ca_with(extra, name):
            return Authority(self.directory, "special", parent=self.ca, extra=extra).server([name])

        certificates = {
            "encipher.test": self.ca.server(["encipher.test"], "rsa", extra=ENCIPHERMENT),
            "critical.test": self.ca.server(["critical.test"], extra=FOR_SERVERS),
            "critical-ca.test": under_a_ca_with(FOR_SERVERS, "critical-ca.test"),
            "spare-ca.test": followed_by(self.ca.server(["spare-ca.test"]),
                                         Authority(self.directory, extra=CONSTRAINED)),
            "for-clients.test": self.ca.server(["for-clients.test"], extra=FOR_CLIENTS),
            "altered.test": with_flag_altered(self.ca.server(["altered.test"], extra=FOR_SERVERS)),
            "client-ca.test": under_a_ca_with(FOR_CLIENTS, "client-ca.test"),
            "constrained.test": under_a_ca_with(CONSTRAINED, "constrained.test"),
            "no-signing.test": under_a_ca_with(ENCIPHERMENT, "no-signing.test"),
            "sha224.test": self.ca.server(["sha224.test"], digest=hashes.SHA224),
            "rsa.test": self.ca.server(["rsa.test"], "rsa"),
            "chain.test": intermediate.server(["chain.test"]),
            "any.wild.test": self.ca.server(["*.wild.test"]),
            "wrong-name.test": self.ca.server(["other.test"]),
            "common-name.test": self.ca.server([], common_name="common-name.test"),
            "client.test": self.ca.client("client.test"),
            "impostor.test": impostor.server(["impostor.test"]),
            "expired.test": self.ca.server(["expired.test"], **YESTERDAY),
            "early.test": self.ca.server(["early.test"], **TOMORROW),
        }
        self._api_flags = [f"--tls-sni-cert-key={files.cert},{files.key}:{name}"
                           for name, files in certificates.items()]


@pytest.fixture(scope="module")
def plane():
    with Plane() as own:
        yield own


@pytest.fixture
def connect(plane, make_orlop):
    """Starts a daemon with a kubeconfig of these options."""
    return lambda **options: make_orlop(kubeconfig=plane.kubeconfig(**options),
                                        config={"apply": False})


@pytest.mark.parametrize("key_type, pkcs8, inline", [
    ("ec", False, True), ("ec", True, False), ("ec384", True, True), ("rsa", False, False),
    ("rsa", True, True), ("rsa4096", False, True), ("ec521", False, True)])
def test_client_certificates(plane, connect, key_type, pkcs8, inline):
    user = unique_name("user")
    orlop = connect(certificate=plane.ca.client(user, key_type=key_type, pkcs8=pkcs8),
                    inline=inline)
    assert plane.url in wait_state(orlop, "Connected")
    assert wait_for("a request of the user", lambda: plane.requests(user))


def test_a_token_reaches_the_server_and_no_log(plane, make_orlop):
    token = plane.token(unique_name("account"))
    orlop = make_orlop(kubeconfig=plane.kubeconfig(token=token), config={"apply": False},
                       args=["--log-level", "debug"])
    wait_state(orlop, "Connected")
    orlop.stop()
    assert token.split(".")[2] not in orlop.log()


@pytest.mark.parametrize("name", ["rsa.test", "chain.test", "any.wild.test", "::1",
                                  "encipher.test", "critical.test", "critical-ca.test",
                                  "spare-ca.test"])
def test_trusted_servers(connect, name):
    wait_state(connect(cluster_fields={"tls-server-name": name}), "Connected")


def test_a_server_by_dns_name(plane, connect):
    wait_state(connect(server=f"https://localhost:{plane.port}"), "Connected")


def test_a_bundle_of_authorities(plane, connect, tmp_path):
    bundle = tmp_path / "bundle.crt"
    bundle.write_text(Authority(tmp_path).cert.read_text() + plane.ca.cert.read_text())
    wait_state(connect(ca=bundle), "Connected")


@pytest.mark.parametrize("name, state, reason", [
    ("wrong-name.test", "Untrusted", "not for wrong-name.test, but for other.test"),
    ("127.0.0.2", "Untrusted", "not for 127.0.0.2, but for localhost, 127.0.0.1, ::1"),
    ("common-name.test", "Untrusted", "but for no name or address"),
    ("client.test", "Untrusted", "not meant for servers"),
    ("impostor.test", "Untrusted", "not signed by the certificate authority"),
    ("for-clients.test", "Untrusted", "not meant for servers"),
    ("altered.test", "Untrusted", "not signed by the certificate authority"),
    ("client-ca.test", "Untrusted", "has a critical extension"),
    ("constrained.test", "Untrusted", "has a critical extension"),
    ("no-signing.test", "Untrusted", "a CA needs keyCertSign"),
    ("sha224.test", "Untrusted", "has an unsupported key or signature"),
    ("expired.test", "WrongClock", "the server's certificate expired at"),
    ("early.test", "WrongClock", "the server's certificate is not valid before"),
])
def test_refused_servers_get_no_request(plane, connect, name, state, reason):
    user = unique_name("user")
    orlop = connect(user=user, cluster_fields={"tls-server-name": name})
    assert reason in wait_state(orlop, state)
    assert not orlop.healthy()
    assert plane.requests(user) == []


def test_a_wrong_authority_is_refused_until_it_is_replaced(plane, connect, tmp_path):
    orlop = connect(ca=Authority(tmp_path).cert)
    assert str(orlop.kubeconfig) in wait_state(orlop, "Untrusted")
    plane.kubeconfig(orlop.kubeconfig)
    wait_state(orlop, "Connected")


def test_the_dialled_address_is_checked_after_a_restart(plane, connect):
    orlop = connect()
    wait_state(orlop, "Connected")
    try:
        plane.restart_api_server(plane.ca.server(["localhost", "127.0.0.2"]))
        assert "not for 127.0.0.1" in wait_state(orlop, "Untrusted")
    finally:
        plane.restart_api_server()
    wait_state(orlop, "Connected")


@pytest.mark.parametrize("dates, reason", [(YESTERDAY, "expired at"),
                                           (TOMORROW, "is not valid before")])
def test_a_client_certificate_out_of_its_dates(plane, connect, dates, reason):
    orlop = connect(certificate=plane.ca.client("user", **dates))
    assert f"client certificate of {orlop.kubeconfig}, which {reason}" in wait_state(
        orlop, "WrongClock")
    plane.kubeconfig(orlop.kubeconfig)
    wait_state(orlop, "Connected")


def test_a_client_certificate_of_another_cluster(connect, tmp_path):
    wait_state(connect(certificate=Authority(tmp_path).client("user")), "Unauthorized")


def test_a_token_file_is_read_again(plane, connect, tmp_path):
    file = tmp_path / "token"
    file.write_text("stale\n")
    orlop = connect(token=None, user_fields={"tokenFile": str(file)})
    wait_state(orlop, "Unauthorized")
    file.write_text(plane.token(unique_name("account")) + "\n")
    wait_state(orlop, "Connected")


def test_a_kubeconfig_that_comes_late_and_in_pieces(plane, make_orlop):
    orlop = make_orlop(config={"apply": False})
    assert str(orlop.kubeconfig) in wait_state(orlop, "NoKubeconfig")
    orlop.kubeconfig.write_text("current-context: test\n")
    assert f"{orlop.kubeconfig}:1: current-context:" in wait_state(orlop, "BadKubeconfig")
    plane.kubeconfig(orlop.kubeconfig, server=f"https://127.0.0.1:{free_port()}")
    assert "Connection refused" in wait_state(orlop, "Unreachable")
    plane.kubeconfig(orlop.kubeconfig)
    wait_state(orlop, "Connected")


@pytest.mark.parametrize("save", [
    lambda text: text.replace("\n", "\r\n").encode(),
    lambda text: ("# a comment\n" + text).encode("utf-8-sig"),
    lambda text: f"---\n---\n{text}---\n".encode(),
], ids=["crlf", "bom", "empty-documents"])
def test_kubeconfigs_as_editors_save_them(plane, make_orlop, save):
    path = plane.kubeconfig()
    path.write_bytes(save(path.read_text()))
    wait_state(make_orlop(kubeconfig=path, config={"apply": False}), "Connected")


@pytest.mark.parametrize("key, options", [
    ("exec", {"user_fields": {"exec": {"command": "aws"}}}),
    ("server", {"server": "http://127.0.0.1"}),
    ("client-key-data", {"user_fields": {"client-key-data": "not base64!"}}),
    ("insecure-skip-tls-verify", {"cluster_fields": {"insecure-skip-tls-verify": True}}),
])
def test_a_bad_kubeconfig_gives_status_2(plane, make_orlop, key, options):
    path = plane.kubeconfig(**options)
    [line] = [number for number, text in enumerate(path.read_text().splitlines(), 1)
              if text.strip().startswith(f"{key}:")]
    result = run_orlop(*make_orlop(kubeconfig=path, start=False).run_arguments(), check=False)
    assert result.returncode == 2
    assert f"{path}:{line}: {key}: " in result.stderr


def test_the_key_of_another_certificate_gives_status_2(plane, make_orlop):
    one, other = (plane.ca.client("user", key_type="rsa") for _ in range(2))
    path = plane.kubeconfig(certificate=Certificate(one.cert, other.key))
    result = run_orlop(*make_orlop(kubeconfig=path, start=False).run_arguments(), check=False)
    assert result.returncode == 2
    assert "client-key-data: the key does not belong to the client certificate" in result.stderr
