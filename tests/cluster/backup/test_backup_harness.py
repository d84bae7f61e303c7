"""The backup targets and links do what they promise, as stock restic and plain clients see it."""

import http.client
import os
import socket
import ssl
import time
from email.utils import parsedate_to_datetime
from types import SimpleNamespace

import pytest

from harness.backup_targets import KINDS, new_repository
from harness.links import PROXIED_HOST, Front, Link, Proxy
from harness.restic import VERSIONS, Restic

SIZE = 300_000


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/file").write_bytes(os.urandom(SIZE))
    return tmp_path / "source"


def request(repository, method, path, body=None):
    """A request without a login."""
    connection = http.client.HTTPSConnection(
        "127.0.0.1", repository.port, timeout=30,
        context=ssl.create_default_context(cafile=repository.ca_file))
    connection.request(method, path, body)
    return connection.getresponse()


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_restic_restores_and_finds_damage(kind, version, source, tmp_path):
    repository = new_repository(kind)
    assert repository.files() == {}
    restic = Restic(repository, version).init()
    restic.restore(restic.backup(".", cwd=source), tmp_path / "restored")
    assert (tmp_path / "restored/file").read_bytes() == (source / "file").read_bytes()
    assert "read all data" in restic.check()

    packs = repository.files("data/")
    name = max(packs, key=packs.get)
    pack = repository.read(name)
    assert len(pack) == packs[name] > SIZE
    repository.write(name, bytes([pack[0] ^ 1]) + pack[1:])
    with pytest.raises(AssertionError, match="repository contains errors"):
        restic.check()
    repository.delete(name)
    assert set(repository.files("data/")) == set(packs) - {name}


def test_flags_and_settings_name_the_same_things():
    local, served = new_repository("directory"), new_repository("rest")
    assert local.flags() == ["--repository", str(local.path),
                             "--password-file", str(local.password_file)]
    assert served.settings() == {
        "repository": f"rest:https://127.0.0.1:{served.port}/{served.name}",
        "passwordFile": str(served.password_file),
        "credentialsFile": str(served.credentials_file), "caFile": str(served.ca_file)}
    assert served.flags()[1::2] == list(served.settings().values())


def test_restic_gets_no_environment_without_s3_keys():
    repository = new_repository("s3")
    repository.credentials_file.write_text("")
    with pytest.raises(ValueError, match="without S3 keys"):
        Restic(repository).environment()


def test_forget_and_prune_empty_a_repository(source):
    repository = new_repository("directory")
    restic = Restic(repository).init()
    restic.forget(restic.backup(source))
    restic.prune()
    restic.unlock()
    assert restic.snapshots() == [] and repository.files("data/") == {}


def test_an_append_only_server_keeps_a_snapshot(source):
    restic = Restic(new_repository("rest", append_only=True)).init()
    snapshot = restic.backup(source)
    assert "403" in restic.run("forget", snapshot, check=False).stderr
    assert [each["id"] for each in restic.snapshots()] == [snapshot]


def test_a_quota_refuses_a_pack(source):
    restic = Restic(new_repository("rest", max_size=SIZE // 2)).init()
    with pytest.raises(AssertionError, match="507"):
        restic.backup(source)


def test_a_link_counts_and_cuts(source, cleanup):
    repository = new_repository("rest")
    link = cleanup.enter_context(Link(repository))
    linked = repository.through(link)
    Restic(linked).init().backup(source)
    assert link.sent > SIZE > link.received > 0

    before = link.sent
    link.cut_after(sent=5000, stay_down=True)
    for _ in range(2):
        with pytest.raises(OSError):
            request(linked, "POST", "/config", bytes(SIZE))
    assert link.sent == before + 5000
    link.mend()
    assert request(linked, "GET", "/config").status == 401


def test_a_link_cuts_once_after_bytes_received(cleanup):
    server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    link = cleanup.enter_context(Link(SimpleNamespace(port=server.getsockname()[1])))
    link.cut_after(received=3)
    for expected in (b"abc", b"abcdef"):
        with socket.create_connection(("127.0.0.1", link.port), timeout=30) as client:
            with server.accept()[0] as accepted:
                accepted.sendall(b"abcdef")
            assert client.makefile("rb").read() == expected


def test_a_proxy_demands_its_login_and_knows_only_its_own_names(cleanup):
    repository = new_repository("s3")
    proxy = cleanup.enter_context(Proxy("user:word"))
    Restic(repository.through(proxy)).init()
    assert set(proxy.targets) == {f"{PROXIED_HOST}:{repository.port}"}
    assert "config" in repository.files()

    for refusing, host, status in ((proxy, "127.0.0.1", 407),
                                   (cleanup.enter_context(Proxy()), "127.0.0.2", 403)):
        connection = http.client.HTTPConnection("127.0.0.1", refusing.port)
        connection.request("CONNECT", f"{host}:{repository.port}")
        assert connection.getresponse().status == status


@pytest.mark.parametrize("kind, upload", [("rest", "POST"), ("s3", "PUT")])
def test_a_front_records_and_restic_outlasts_its_fault(kind, upload, source, cleanup):
    repository = new_repository(kind)
    front = cleanup.enter_context(Front(repository))
    restic = Restic(repository.through(front)).init()
    fault = front.inject(method=upload, path="/snapshots/", status=503)
    restic.backup(source)
    assert fault.hits == 1
    uploads = [each for each in front.requests if each.method == upload]
    assert [each.status for each in uploads if "/snapshots/" in each.path] == [503, 200]
    assert (sum(each.sent for each in uploads if "/data/" in each.path)
            == sum(repository.files("data/").values()))
    restic.check()


def test_a_front_truncates_and_shifts_the_date(cleanup):
    repository = new_repository("rest")
    front = cleanup.enter_context(Front(repository))
    fronted = repository.through(front)
    front.inject(skip=1, truncate=4, date_shift=-3600)
    whole = request(fronted, "GET", "/config").read()
    spoiled = request(fronted, "GET", "/config")
    date = parsedate_to_datetime(spoiled.headers["Date"]).timestamp()
    assert date == pytest.approx(time.time() - 3600, abs=60)
    with pytest.raises(http.client.IncompleteRead) as error:
        spoiled.read()
    assert error.value.partial == whole[:4]
    assert request(fronted, "POST", "/config", iter([b"ab", b"c"])).read() == whole
    assert front.requests[-1].sent == 3
