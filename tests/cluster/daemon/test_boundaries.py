"""Input past a limit is refused under a cap on memory and time, and a local user gets nowhere."""

import json
import os
import socket
import struct
import sys

import pytest

from harness.csi import MIB, Driver, capability, pod_context, refused
from harness.http2 import DATA, HEADERS, PING, call_headers, connect, frame, opening
from harness.limits import CAPPED
from harness.paths import orlop_binary
from harness.process import free_port, run
from harness.wait import wait_for

# libyaml stops at the surrogate pair, which leaves the rest to the reader of JSON.
ONLY_JSON = '{"a": "\\ud83d\\ude00", "b": '
BAD_DOCUMENTS = {
    "large": lambda: "#" * 100 * MIB,
    "deep": lambda: "a: " + "[" * MIB + "]" * MIB,
    "deep-json": lambda: ONLY_JSON + "[" * 190_000 + "]" * 190_000 + "}",
    "wide": lambda: "a: [" + "1," * 2_000_000 + "]",
    "wide-json": lambda: ONLY_JSON + "[" + "1," * 2_000_000 + "1]}",
    "aliases": lambda: "a0: &a0 [x, x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
}
REASONS = {"large": "larger than", "deep": "100 levels", "wide": "200000 values",
           "deep-json": "bad.yaml:1: ", "wide-json": "200000 values", "aliases": "200000 values"}


@pytest.fixture
def capped(make_orlop):
    return make_orlop(wrapper=CAPPED, config={"metricsAddress": f"127.0.0.1:{free_port()}"})


@pytest.mark.static
@pytest.mark.parametrize("kind", BAD_DOCUMENTS)
def test_documents_past_a_limit(tmp_path, kind):
    bad, empty = tmp_path / "bad.yaml", tmp_path / "empty.yaml"
    bad.write_text(BAD_DOCUMENTS[kind]())
    empty.touch()
    for arguments in (["render", "--config", bad],
                      ["render", "--config", empty, "-f", bad],
                      ["apply", "--config", empty, "--bundle", "snapshot", "--kubeconfig", bad]):
        result = run(*CAPPED, orlop_binary(), *arguments, check=False)
        assert result.returncode in (1, 2), (arguments, result.returncode)
        assert "bad.yaml" in result.stderr and REASONS[kind] in result.stderr, result.stderr
    bad.unlink()


def frames_until_pong(connection):
    """The types of the frames that come before the answer to a ping."""
    connection.sendall(frame(PING, 0, bytes(8), 0))
    kinds = []
    while (head := connection.recv(9, socket.MSG_WAITALL))[3] != PING:
        kinds.append(head[3])
        if size := int.from_bytes(head[:3], "big"):
            connection.recv(size, socket.MSG_WAITALL)
    connection.recv(8, socket.MSG_WAITALL)
    return kinds


@pytest.mark.static
def test_csi_requests_that_never_end_share_one_budget(capped):
    path, piece = "/csi.v1.Identity/Probe", bytes(16384)
    with connect(capped.csi_socket()) as connection:
        connection.sendall(opening(path))
        answers = []
        for stream in range(3, 200, 2):
            connection.sendall(call_headers(path, stream=stream)
                               + frame(DATA, 0, b"\0" + struct.pack(">I", MIB), stream))
            for _ in range(31):  # in steps that keep within the window
                connection.sendall(frame(DATA, 0, piece, stream) * 2)
                answers += frames_until_pong(connection)
        assert answers.count(HEADERS) == 99 - 8
    with Driver(capped) as driver:
        assert driver.Probe().ready.value
        driver.DeleteVolume(volume_id="v" * (MIB - 4))
        with refused("RESOURCE_EXHAUSTED", "1 MiB"):
            driver.DeleteVolume(volume_id="v" * 100 * MIB)
        for count, reason in ((65535, "unknown parameter"), (65536, "too many array entries")):
            with refused("INVALID_ARGUMENT", reason):
                driver.create(parameters={f"{n:x}": "" for n in range(count)})


def control_error(connection):
    return json.loads(connection.makefile().readline())["error"]


@pytest.mark.static
def test_control_requests_past_a_limit(capped, cleanup):
    for request, reason in ((b" " * (64 * 1024 + 1), "65536 bytes"),
                            (b"[" * 32000 + b"]" * 32000 + b"\n", "100 levels")):
        with connect(capped.socket) as connection:
            connection.sendall(request)
            assert reason in control_error(connection)["message"]

    # On a slow machine the first one times out before it is dropped.
    def the_idlest_makes_room():
        idle = [cleanup.enter_context(connect(capped.socket)) for _ in range(65)]
        return control_error(idle[0])["code"] == "TooManyConnections"

    wait_for("a client too many to take the place of an idle one", the_idlest_makes_room)
    assert capped.status()
    assert capped.running


def read_to_end(connection):
    try:
        return connection.makefile("rb").read()
    except ConnectionResetError:
        return b""


@pytest.mark.static
def test_the_metrics_port_sheds_long_requests_and_silent_clients(capped, cleanup):
    def dial():
        host, port = capped.config["metricsAddress"].split(":")
        return cleanup.enter_context(socket.create_connection((host, port), timeout=60))

    def scrape(padding):
        connection = dial()
        connection.sendall(b"GET /metrics HTTP/1.1\r\nA: " + b"a" * padding + b"\r\n\r\n")
        return read_to_end(connection)

    assert scrape(8192) == b""
    for _ in range(100):
        dial()
    assert scrape(8000).startswith(b"HTTP/1.1 200")
    assert len(os.listdir(f"/proc/{capped.pid}/fd")) < 60


# Tries each path that it is given, and prints those that it could use.
TRY_PATHS = """
import os, socket, sys
for path in sys.stdin.read().splitlines():
    with socket.socket(socket.AF_UNIX) as connection:
        if (path.endswith(".sock") and connection.connect_ex(path) == 0
                or os.access(path, os.W_OK)
                or os.path.isfile(path) and os.access(path, os.R_OK)):
            print(path)
"""


@pytest.mark.root
def test_a_local_user_reaches_no_socket_and_no_data_under_any_umask(make_orlop, cleanup):
    lax = ["sh", "-c", 'umask 0; exec "$@"', "sh"]
    orlop = make_orlop(start=False, wrapper=lax, config={"sharedResource": True})
    orlop.directory.chmod(0o755)
    orlop.kubelet_dir.chmod(0o755)
    orlop.state_dir.mkdir(0o755)
    orlop.socket = orlop.directory / "run/orlop.sock"
    driver = cleanup.enter_context(Driver(orlop.start()))
    # The kubelet makes these two, with this mode.
    for folder in ("pods", "plugins/kubernetes.io"):
        (orlop.kubelet_dir / folder).mkdir(0o750)

    owner = {"csi.storage.k8s.io/pvc/namespace": "team", "csi.storage.k8s.io/pvc/name": "data"}
    for kind in ("directory", "image"):
        volume = driver.create(parameters={"type": kind, **owner})
        with driver.mounted(volume) as folder:
            (folder / "secret").write_text("secret")
        driver.snapshot(volume)
        driver.mount(volume)
        target = driver.target_path(kind)
        driver.NodePublishVolume(
            volume_id=f"csi-{kind}", target_path=str(target), volume_capability=capability(),
            volume_context={**pod_context(), "type": kind, "size": "16Mi"})
        (target / "secret").write_text("secret")
    export = orlop.directory / "export.tar.gz"
    run(*lax, orlop_binary(), "snapshot", "export", driver.ListSnapshots().entries[0]
        .snapshot.snapshot_id, "-o", export, "--socket", orlop.socket)

    control = orlop.directory / "readable"
    control.touch()
    control.chmod(0o644)
    paths = [control, export, *(path for top in (orlop.state_dir, orlop.kubelet_dir,
                                                 orlop.socket.parent) for path in top.rglob("*"))]
    assert sum(path.is_socket() for path in paths) >= 3
    assert sum(path.name == "secret" for path in paths) >= 8
    reached = run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", sys.executable,
                  "-c", TRY_PATHS, input="\n".join(map(str, paths)), cwd="/").stdout
    assert reached.splitlines() == [str(control)]


def test_an_inline_volume_reaches_nothing_else_and_gets_no_privileges(make_orlop, cleanup):
    orlop = make_orlop()
    driver = cleanup.enter_context(Driver(orlop))
    others = driver.create()
    target = driver.target_path("inline")

    def publish(volume_id="csi-1", access=None, **attributes):
        driver.NodePublishVolume(volume_id=volume_id, target_path=str(target),
                                 volume_capability=capability(**access or {}),
                                 volume_context={**pod_context(), "size": "16Mi", **attributes})

    with refused("ALREADY_EXISTS"):
        publish(others)
    with refused("INVALID_ARGUMENT", "plain id"):
        publish(f"../volumes/{others}")
    for attribute in ("path", "sourceId", "mountOptions"):
        with refused("INVALID_ARGUMENT", "unknown parameter"):
            publish(**{attribute: others})
    for fs_type in ("../../bin/true", "ext4,dev", "proc"):
        with refused("INVALID_ARGUMENT", "use ext4 or xfs"):
            publish(access={"fs_type": fs_type}, type="image")
    for flags in (["dev"], ["noexec, suid"], ["bind"], ['a="b,dev"']):
        with refused("INVALID_ARGUMENT", "mount option"):
            publish(access={"flags": flags})
    assert [path.name for path in (orlop.state_dir / "volumes").iterdir()] == [others]

    publish(access={"flags": ["defaults"]})
    confined = os.ST_NOSUID | os.ST_NODEV
    assert os.statvfs(target).f_flag & confined == confined
