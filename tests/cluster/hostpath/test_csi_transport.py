"""The sockets, gRPC's framing and limits, and registration with the kubelet."""

import socket
import stat
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from harness.csi import MIB, Client, Driver, capability, methods, pod_context, refused
from harness.http2 import DATA, END_STREAM, HEADERS, RESET, connect, frame, opening
from harness.objects import DRIVER
from harness.orlop import run_orlop
from harness.wait import stays_true, wait_for

MAX_CONNECTIONS = 256


@pytest.fixture
def orlop(make_orlop):
    return make_orlop(config={"reserve": 0, "logLevel": "debug"})


@pytest.fixture
def driver(orlop, cleanup):
    return cleanup.enter_context(Driver(orlop))


def message(payload):
    return b"\0" + struct.pack(">I", len(payload)) + payload


def response_body(connection):
    """The DATA that comes before the first call's last frame; a failure has none."""
    reader, body = connection.makefile("rb"), b""
    while True:
        head = reader.read(9)
        payload = reader.read(int.from_bytes(head[:3], "big"))
        assert head[3] != RESET
        body += payload if head[3] == DATA else b""
        if head[3] == HEADERS and head[4] & END_STREAM:
            return body


def length_delimited(number, payload):
    assert len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


def test_sockets_are_private_and_go_with_the_daemon(orlop):
    paths = [orlop.csi_socket(), orlop.registration_socket()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o600, 0o600]
    with connect(orlop.csi_socket()):
        orlop.stop()
    assert not any(path.exists() for path in paths)


def test_stopping_spares_a_socket_that_has_replaced_ours(orlop):
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(orlop.directory / "other.sock"))
        other.listen()
        (orlop.directory / "other.sock").rename(orlop.registration_socket())
        orlop.stop()
    assert orlop.registration_socket().is_socket()


def test_stale_sockets_are_replaced(orlop, driver):
    orlop.kill()
    assert orlop.csi_socket().is_socket()
    orlop.start()
    assert driver.Probe().ready.value


def test_a_second_daemon_cannot_take_the_sockets(orlop, driver, make_orlop):
    second = make_orlop(start=False)
    second.kubelet_dir = orlop.kubelet_dir
    result = run_orlop(*second.run_arguments(), check=False)
    assert result.returncode == 1 and "another process serves it" in result.stderr
    assert driver.NodeGetInfo().node_id == orlop.node_name
    assert orlop.registration_socket().is_socket()


def test_a_kubelet_folder_too_long_for_a_socket_address(make_orlop):
    orlop = make_orlop(start=False)
    shortcut = orlop.directory / "short"
    orlop.kubelet_dir /= "x" * 200
    shortcut.symlink_to(orlop.csi_socket().parent)
    orlop.start()
    with Client(shortcut / "csi.sock") as client:
        assert client.GetPluginInfo().name == DRIVER


def test_a_socket_path_is_accepted_as_authority(orlop):
    with connect(orlop.csi_socket()) as connection:
        connection.sendall(opening("/csi.v1.Identity/GetPluginInfo", authority="/a/b@c/csi.sock")
                           + frame(DATA, END_STREAM, message(b"")))
        assert DRIVER.encode() in response_body(connection)


@pytest.mark.parametrize("headers, body", [
    ({"method": "GET"}, message(b"")), ({"content_type": "text/plain"}, message(b"")),
    ({}, b""), ({}, b"\0\0"), ({}, b"\0\0\0\0\x09short"), ({}, message(b"") * 2),
    ({}, b"\0\xff\xff\xff\xff"),
], ids=["get", "text", "no message", "half a prefix", "cut short", "two messages", "4 GiB"])
def test_what_is_not_one_grpc_message_is_refused(orlop, driver, headers, body):
    with connect(orlop.csi_socket()) as connection:
        connection.sendall(opening("/csi.v1.Identity/GetPluginInfo", **headers)
                           + frame(DATA, END_STREAM, body))
        assert response_body(connection) == b""
    assert driver.Probe().ready.value


def test_another_protocol_is_hung_up_on(orlop, driver):
    with connect(orlop.csi_socket()) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        while connection.recv(4096):
            pass
    assert driver.Probe().ready.value


def test_refusals_leave_the_connection_usable(driver):
    delete = "/csi.v1.Controller/DeleteVolume"
    with refused("UNIMPLEMENTED"):
        driver.raw("/csi.v1.Controller/ControllerPublishVolume", b"")
    with refused("INVALID_ARGUMENT", "malformed"):
        driver.raw(delete, b"\x0a\x7fshort")
    with refused("INVALID_ARGUMENT", "malformed"):
        driver.raw(delete, length_delimited(1, b"\xff\xfe"))
    with refused("UNIMPLEMENTED", "compressed"):
        driver.raw(delete, bytes(5000), compression=grpc.Compression.Gzip)
    with refused("RESOURCE_EXHAUSTED", "1 MiB"):
        driver.DeleteVolume(volume_id="v" * MIB)
    driver.DeleteVolume(volume_id="v" * (MIB - 4))


def test_a_nul_cannot_shorten_an_id_or_a_key(driver):
    volume = driver.create()
    with refused("INVALID_ARGUMENT", "NUL"):
        driver.DeleteVolume(volume_id=volume + "\0other")
    with refused("INVALID_ARGUMENT", "NUL"):
        driver.create(parameters={"type\0x": "directory"})
    assert [entry.volume.volume_id for entry in driver.ListVolumes().entries] == [volume]


def test_messages_keep_any_text_and_cannot_forge_a_log_line(orlop, driver):
    name = "100% é\nforged "
    with refused("NOT_FOUND", name):
        driver.ValidateVolumeCapabilities(volume_id=name, volume_capabilities=[capability()])
    assert "forged" in orlop.log() and "\nforged" not in orlop.log()


def test_secrets_reach_neither_log_nor_store(orlop, driver):
    secret = "hunter2-do-not-keep"
    entry = length_delimited(1, b"password") + length_delimited(2, secret.encode())
    path, request, _ = methods()["CreateVolume"]
    driver.raw(path, request(name="v", capacity_range={"required_bytes": MIB},
                             volume_capabilities=[capability()]).SerializeToString()
               + length_delimited(5, entry))
    with refused("INVALID_ARGUMENT"):
        driver.raw(path, length_delimited(5, entry))
    driver.NodePublishVolume(
        volume_id="csi-1", target_path=str(driver.target_path("inline")),
        volume_capability=capability(),
        volume_context={**pod_context(), "csi.storage.k8s.io/serviceAccount.tokens": secret})
    files = [file for file in orlop.state_dir.rglob("*.json") if file.is_file()]
    assert len(files) >= 2 and "CreateVolume" in orlop.log()
    assert not any(secret in text for text in [orlop.log(), *map(Path.read_text, files)])


def test_clients_beyond_the_limit_wait_their_turn(orlop, cleanup):
    held = [cleanup.enter_context(connect(orlop.csi_socket())) for _ in range(MAX_CONNECTIONS)]
    assert all(connection.recv(9) for connection in held)
    with connect(orlop.csi_socket()) as extra:
        extra.settimeout(0.5)
        with pytest.raises(TimeoutError):
            extra.recv(9)
        held[0].close()
        extra.settimeout(60)
        assert extra.recv(9)


def test_work_outlives_a_client_that_hangs_up(orlop, driver):
    path, request, _ = methods()["CreateVolume"]
    payload = request(name="left", capacity_range={"required_bytes": MIB},
                      volume_capabilities=[capability()]).SerializeToString()
    with connect(orlop.csi_socket()) as connection:
        assert connection.recv(9)
        connection.sendall(opening(path) + frame(DATA, END_STREAM, message(payload))
                           + frame(RESET, 0, struct.pack(">I", 8)))
        wait_for("the volume", lambda: driver.ListVolumes().entries)
    orlop.stop()


def test_many_calls_share_one_connection(driver):
    with ThreadPoolExecutor(150) as pool:
        made = list(pool.map(lambda n: driver.create(f"{'v' * 100}-{n % 50}", MIB), range(150)))
    assert sorted(set(made)) == [entry.volume.volume_id for entry in driver.ListVolumes().entries]
    assert len(set(made)) == 50


def test_registration_names_the_driver_and_its_socket(orlop):
    with Client(orlop.registration_socket()) as kubelet:
        info = kubelet.GetInfo()
    assert (info.type, info.name, info.endpoint, list(info.supported_versions)) == (
        "CSIPlugin", DRIVER, str(orlop.csi_socket()), ["1.0.0"])


def test_a_refused_driver_is_offered_again_until_accepted(orlop):
    def offer():
        return orlop.registration_socket().stat().st_ctime_ns

    first = offer()
    with Client(orlop.registration_socket()) as kubelet:
        kubelet.NotifyRegistrationStatus(plugin_registered=False, error="topology collision")
    assert "topology collision" in str(orlop.status())
    wait_for("a new socket", lambda: offer() != first)

    with Client(orlop.registration_socket()) as kubelet:
        kubelet.NotifyRegistrationStatus(plugin_registered=True)
    second = offer()
    assert "topology collision" not in str(orlop.status())
    stays_true("the socket to stay", lambda: offer() == second, 2.5)
