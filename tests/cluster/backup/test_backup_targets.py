"""Making a repository, reaching it, and each way in which a target can refuse."""

import json
import math
import os
import shutil
from urllib.parse import quote

import pytest

from harness.backup_stories import (alone, altered, assert_restores, back_up, closed_window, more,
                                    refused_alone, started, with_cheap_key, write_files)
from harness.backup_targets import BUCKET, DirectoryRepository, new_repository
from harness.clock import HOUR, Clock
from harness.health import conditions
from harness.links import PROXIED_HOST, Front, Proxy
from harness.mounts import unmount_below
from harness.paths import orlop_binary
from harness.pki import Authority
from harness.process import run
from harness.restic import Restic
from harness.stores import MIB

pytestmark = pytest.mark.root

SERVED = ("rest", "s3")


def saved(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


@pytest.mark.parametrize("kind", ["directory", *more(*SERVED)])
def test_init_leaves_a_repository_as_it_is(kind, tmp_path):
    repository = new_repository(kind)
    assert "run `orlop backup init`" in refused_alone(repository, "list")
    first = alone(repository, "init")
    files = repository.files()
    second = alone(repository, "init")
    assert (first["created"], second["created"], second["id"]) == (True, False, first["id"])
    stranger = altered(repository, password_file=saved(tmp_path / "other", "other"))
    for verb in ("init", "prune"):
        assert "the password is wrong" in refused_alone(stranger, verb)
    assert repository.files() == files


@pytest.mark.parametrize("kind", ["rest", *more("s3")])
def test_init_gets_over_a_failure_and_a_lost_answer(kind):
    repository = new_repository(kind)
    upload = {"method": "POST" if kind == "rest" else "PUT", "path": "/config$"}
    with Front(repository) as front:
        front.inject(**upload, status=400)
        refused_alone(repository.through(front), "init")
        lost = front.inject(**upload, status=502, forward=True)
        assert alone(repository.through(front), "init")["created"] and lost.hits
    # restic would take either of two keys.
    assert len(repository.files("keys/")) == 1
    assert Restic(repository).snapshots() == []


def test_a_directory_must_be_on_a_disk_that_is_there(make_box, tmp_path, cleanup):
    disk = tmp_path / "disk"
    box = make_box(DirectoryRepository(disk / "orlop"), settings={"window": closed_window()})
    assert "make the directory above it" in box.refused("init") and not disk.exists()
    (tmp_path / "link").symlink_to(box.orlop.state_dir)
    for inside in (box.orlop.state_dir / "copy", tmp_path / "link" / "copy"):
        assert "inside Orlop's store" in box.refused("init", "--repository", inside)
        assert not (inside / "config").exists()

    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", disk)
    cleanup.callback(unmount_below, tmp_path)
    first = back_up(started(box), small=1)
    run("mount", "-t", "tmpfs", "tmpfs", disk)  # hides it
    assert "mount the backup disk" in box.refused("run", "--all") and not os.listdir(disk)
    assert "mount the backup disk" in conditions(box.orlop, "Backups")["Failed"]["message"]
    run("umount", disk)

    write_files(box, large=8)
    assert "free a few MiB" in box.refused("run", "--all")
    assert not box.repository.files("tmp/") and not box.repository.files("locks/")
    assert box.json("prune")["freedBytes"] > 2 * MIB
    assert_restores(box, *first)
    back_up(box, large=2)
    assert list(conditions(box.orlop, "Backups")) == ["Protected"]

    run("mount", "-o", "remount,ro", disk)
    assert "writable" in box.refused("run", "--all")
    assert_restores(box, *first)
    assert box.json("check")["backups"] == 2


def test_a_full_disk_can_be_pruned(make_box, tmp_path, cleanup):
    run("mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", tmp_path)
    cleanup.callback(unmount_below, tmp_path)
    box = started(make_box(DirectoryRepository(tmp_path)))
    first, _ = back_up(box, kept=1.5, dropped=1)
    second, _ = back_up(box, dropped=2.5)
    third = back_up(box, dropped=None)
    # There is no room to repack, until the second backup's pack has gone.
    result = box.json("prune", "--forget", first, "--forget", second, "--yes")
    assert result["repackedPacks"] == 0 and round(result["freedBytes"] / MIB, 1) == 2.5
    assert box.json("prune")["repackedPacks"] == 1
    assert_restores(box, *third)

    # A scheduled backup prunes by itself, so its next try fits.
    forgotten, _ = back_up(box, dropped=2.5)
    box.repository.delete(f"snapshots/{forgotten}")
    shutil.rmtree(box.orlop.state_dir / "backup")  # so that a backup is due
    write_files(box, dropped=2.5)
    assert "free a few MiB" in box.refused("run", "--scheduled")
    box.run_all()
    Restic(box.repository).check()


def test_a_quota_is_named_and_a_prune_makes_room(make_box):
    box = started(make_box(new_repository("rest", max_size=5 * MIB)))
    first = back_up(box, small=1)
    write_files(box, large=8)
    assert "the target is full" in box.refused("run", "--all")
    assert box.json("prune")["freedBytes"] > 2 * MIB
    assert_restores(box, *first)


def test_init_makes_a_missing_bucket():
    repository = new_repository("s3")
    repository = altered(repository, address=repository.address.replace(
        f"/{BUCKET}/{repository.name}", f"/{repository.name}"))
    assert "there is no repository" in refused_alone(repository, "list")
    assert alone(repository, "init")["created"]
    assert Restic(repository).snapshots() == []


def test_boxes_share_a_bucket_whatever_their_prefixes(make_box):
    outer, inner = new_repository("s3"), new_repository("s3")
    outer.name += "/a b+c&d=é'\"<x>%@#?~*"
    inner.name = outer.name + "/data"
    outer, inner = (altered(each, address=each.address.replace(each.name, quote(each.name)))
                    for each in (outer, inner))
    box = started(make_box(outer))
    kept = back_up(box, file=0.1)
    box.repository = with_cheap_key(inner)
    box.backup("init")
    back_up(box, file=0.1)
    files = inner.files()
    box.repository = outer
    assert box.json("prune")["deletedPacks"] == 0 and inner.files() == files
    assert [each["id"] for each in Restic(outer).snapshots()] == [kept[0]]
    assert_restores(box, *kept)


@pytest.mark.parametrize("kind", SERVED)
def test_a_server_must_be_the_right_one_and_let_us_in(kind, tmp_path):
    repository = new_repository(kind)
    secret = repository.server.secret
    wrong = saved(tmp_path / "wrong", repository.credentials_file.read_text().replace(secret, "no"))
    assert "check the credentials file" in refused_alone(
        altered(repository, credentials_file=wrong), "init")
    assert "credentials" in refused_alone(altered(repository, credentials_file=None), "init")

    authority = Authority(tmp_path)
    for ca_file in (authority.cert, saved(tmp_path / "empty", ""), tmp_path / "missing"):
        assert "--ca-file" in refused_alone(altered(repository, ca_file=ca_file), "init")
    with Front(repository, authority.server(("other.test",))) as front:
        error = refused_alone(altered(repository.through(front), ca_file=authority.cert), "init")
        assert "127.0.0.1" in error and "check the address" in error and not front.requests

    with Front(repository) as front, Front(repository) as elsewhere:
        front.inject(status=307, times=math.inf,
                     headers={"Location": f"https://127.0.0.1:{elsewhere.port}/"})
        assert "follows no redirect" in refused_alone(repository.through(front), "init")
        assert not elsewhere.requests

    plain = repository.address.replace("https://127.0.0.1", f"http://{PROXIED_HOST}")
    assert "unencrypted" in refused_alone(altered(repository, address=plain), "init")
    login = repository.address.replace("://", f"://tester:{secret}@")
    assert "without a login" in refused_alone(altered(repository, address=login), "init", status=2)
    assert repository.files() == {}


def test_s3_takes_a_backup_from_a_machine_with_a_wrong_clock(make_box, tmp_path):
    box = started(make_box(new_repository("s3")))
    contents = write_files(box, file=0.1)
    result = run(*Clock(tmp_path / "clock", 5 * HOUR).wrapper, orlop_binary(),
                 *box.arguments("run", "--all", "--json"), check=False)
    assert result.returncode == 1 and "set the clock" in result.stderr
    backup = json.loads(result.stdout)["items"][0]["backup"]
    assert backup["time"] <= box.run_all()["data"]["time"]
    assert_restores(box, backup["id"], contents)


def test_secrets_are_read_as_people_save_them(tmp_path):
    repository = new_repository("rest")
    password, secret = "pass wörd #1", repository.server.secret
    repository.password_file.write_text(password)
    alone(repository, "init")
    assert Restic(repository).snapshots() == []
    user, key = "RESTIC_REST_USERNAME", "RESTIC_REST_PASSWORD"
    for password_text, credentials_text in (
            (f"\ufeff{password}\r\n", f"\ufeff{user}=tester\r\n{key}={secret}\r\n"),
            (f" {password} \n\n", f"# box\n\nexport {user}='tester'\nexport\t{key}=\"{secret}\""),
            (password, f"OTHER=a=b\n  {user} = tester # us\n{key}='{secret}'\t# it's 'new'\n")):
        alone(altered(repository, password_file=saved(tmp_path / "password", password_text),
                      credentials_file=saved(tmp_path / "login", credentials_text)), "list")

    for attribute, text, error in (
            ("password_file", "\n", "is empty"),
            ("password_file", password.encode("utf-16"), "save it as UTF-8"),
            ("credentials_file", f"{user}=tester\n{key}: {secret}\n", "bad:2: expected KEY=VALUE"),
            ("credentials_file", f"{user}=tester\r{key}={secret}\r", "bad:1: expected KEY=VALUE")):
        assert error in refused_alone(
            altered(repository, **{attribute: saved(tmp_path / "bad", text)}), "list")


def test_a_hash_sign_may_be_part_of_a_secret(tmp_path):
    repository = new_repository("rest")
    for text, login in (("a#b", "tester:a#b"), ("'a #b' # c", "tester:a #b"), ("#a", "tester:#a")):
        file = saved(tmp_path / "login", f"PROXY_USERNAME=tester\nPROXY_PASSWORD={text}\n")
        with Proxy(login) as proxy:
            assert "answered 401" in refused_alone(
                altered(repository.through(proxy), credentials_file=file), "list",
                "--proxy", f"http://127.0.0.1:{proxy.port}")


def test_secrets_may_be_systemd_credentials(tmp_path):
    repository = new_repository("rest")
    config = saved(tmp_path / "config.yaml", json.dumps({"backup": repository.settings() | {
        "passwordFile": "password", "credentialsFile": "credentials"}}))

    def init(directory):
        return run(orlop_binary(), "backup", "init", "--config", config, "--socket",
                   tmp_path / "no-socket", env={"CREDENTIALS_DIRECTORY": directory}, check=False)

    assert "LoadCredential=" in init(tmp_path).stderr
    assert init(repository.password_file.parent).returncode == 0
    assert not alone(repository, "init")["created"]


def test_a_proxy_gets_its_login_from_the_file_or_the_environment():
    with Proxy("guard:p@ss:word") as proxy:
        repository = with_cheap_key(new_repository("s3")).through(proxy)
        address = f"http://127.0.0.1:{proxy.port}"
        assert "PROXY_USERNAME" in refused_alone(repository, "init", "--proxy", address)
        alone(repository, "init", env={
            "HTTPS_PROXY": address.replace("//", "//guard:p%40ss:word@"), "NO_PROXY": "other.test"})
        assert "p@ss" not in refused_alone(repository, "list", "--proxy", proxy.url, status=2)
        with open(repository.credentials_file, "a") as file:
            file.write("PROXY_USERNAME=guard\nPROXY_PASSWORD=p@ss:word\n")
        assert alone(repository, "list", "--proxy", address)["backups"] == []
        assert set(proxy.targets) == {f"{PROXIED_HOST}:{repository.port}"}


@pytest.mark.parametrize("tls_backend", ["mbedtls"], indirect=True)
def test_the_mbedtls_build_backs_up_to_a_server(tls_backend, make_box, tmp_path):
    box = started(make_box(new_repository("rest")))
    assert_restores(box, *back_up(box, file=4))
    assert "--ca-file" in refused_alone(
        altered(box.repository, ca_file=Authority(tmp_path).cert), "list")
