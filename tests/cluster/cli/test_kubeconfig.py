"""`orlop kubeconfig` against an API server whose certificates are laid out like MicroShift's."""

import pytest
import yaml

from harness.control_plane import ControlPlane
from harness.orlop import run_orlop
from harness.paths import kubernetes_binary
from harness.pki import Authority
from harness.process import free_port, run


class Plane(ControlPlane):
    """One CA for the administrator's address, one for the node's name and one for pods. Tests stay
    on loopback, so the node is named localhost, and the administrator uses 127.0.0.1."""

    def __init__(self):
        super().__init__()
        external, service = (Authority(self.directory, name) for name in ("external", "service"))
        self.serving_certificate = self.ca.server(["127.0.0.1"])
        self._api_flags = [f"--tls-sni-cert-key={files.cert},{files.key}" for files in (
            external.server(["localhost"]), service.server(["kubernetes.default.svc"]))]
        self.pods_ca = self.directory / "pods-ca.crt"
        self.pods_ca.write_text(external.cert.read_text() + service.cert.read_text())


@pytest.fixture(scope="module")
def plane():
    with Plane() as own:
        own.token("orlop", cluster_role=None)
        yield own


@pytest.fixture
def output(tmp_path):
    return tmp_path / "worker.kubeconfig"


@pytest.fixture
def issue(plane, output):
    return lambda server: run_orlop("kubeconfig", "--kubeconfig", plane.kubeconfig(), "--server",
                                    server, "-o", output, check=False)


def cluster_in(path):
    return yaml.safe_load(path.read_text())["clusters"][0]["cluster"]


def assert_kubectl_works(path, *flags):
    assert "system:serviceaccount:kube-system:orlop" in run(
        kubernetes_binary("kubectl"), "--kubeconfig", path, "--cache-dir", path.parent / "cache",
        *flags, "auth", "whoami").stdout


def test_the_nodes_name_has_another_ca(plane, issue, output, tls_backend):
    server = f"https://localhost:{plane.port}"
    result = issue(server)
    assert (result.returncode, result.stderr) == (0, "")
    assert cluster_in(output)["server"] == server and "tls-server-name" not in cluster_in(output)
    assert_kubectl_works(output)


def test_an_address_with_a_wrong_path_is_refused(plane, issue, output):
    result = issue(f"{plane.url}/wrong")
    assert result.returncode == 1 and "check the path" in result.stderr
    assert not output.exists()


def test_an_address_that_no_certificate_names(plane, issue, output):
    result = issue(f"https://[::ffff:127.0.0.1]:{plane.port}")
    assert (result.returncode, result.stderr) == (0, "")
    assert cluster_in(output)["tls-server-name"] == "kubernetes.default.svc"
    assert_kubectl_works(output)


@pytest.mark.parametrize("host, name", [("localhost", None),
                                        ("127.0.0.2", "kubernetes.default.svc")])
def test_an_address_that_only_the_worker_reaches(plane, issue, output, host, name):
    server = f"https://{host}:{free_port()}"
    result = issue(server)
    assert result.returncode == 0 and f"this machine cannot reach {server}" in result.stderr
    cluster = cluster_in(output)
    assert (cluster["server"], cluster.get("tls-server-name")) == (server, name)
    assert_kubectl_works(output, "--server", plane.url, "--tls-server-name", name or host)


def test_another_cluster_leaves_the_file_alone(issue, output, control_plane):
    output.write_text("older")
    result = issue(control_plane.url)
    assert result.returncode == 1 and output.read_text() == "older"
    assert f"would not work with {control_plane.url}: " in result.stderr
    assert "not signed by" in result.stderr and "/proc" not in result.stderr


@pytest.mark.parametrize("server", ["localhost:6443", "https://", "https://localhost:99999"])
def test_a_bad_url(issue, output, server):
    result = issue(server)
    assert result.returncode == 2 and "--server takes a URL" in result.stderr
    assert not output.exists()
