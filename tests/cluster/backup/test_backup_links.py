"""Thin links, lost answers, lists that are cut short, and going on after a kill."""

import json
import math
import time

import pytest

from harness.backup_steps import Stepper
from harness.backup_stories import assert_restores, back_up, more, started, write_files
from harness.backup_targets import new_repository
from harness.links import Front, Link
from harness.restic import Restic
from harness.stores import MIB

pytestmark = pytest.mark.root

SERVED = ("rest", "s3")
PACK_BYTES = 3 * MIB


def test_the_bandwidth_holds_and_a_cut_costs_one_pack(make_box, cleanup):
    repository = new_repository("rest")
    link = cleanup.enter_context(Link(repository))
    box = started(make_box(repository.through(link)))
    write_files(box, file=1)
    before, start = link.sent, time.monotonic()
    traffic = box.json("run", "--all", "--bandwidth", "768Ki")["traffic"]
    seconds = time.monotonic() - start
    assert MIB < traffic["sentBytes"] < link.sent - before < 1.05 * MIB
    assert seconds > traffic["sentBytes"] / (768 * 1024) - 0.1

    before, connections = link.sent, link.connections
    link.cut_after(sent=5 * MIB)
    backup = back_up(box, file=7)
    assert 8 * MIB < link.sent - before < 7 * MIB + PACK_BYTES
    link.cut_after(received=2 * MIB)
    assert_restores(box, *backup)
    assert link.connections == connections + 4


@pytest.mark.parametrize("kind", ["rest", *more("s3")])
def test_requests_are_repeated(kind, make_box, cleanup):
    repository = new_repository(kind)
    front = cleanup.enter_context(Front(repository))
    box = started(make_box(repository.through(front)))
    old, _ = back_up(box, kept=0.1, dropped=0.5)
    put = "POST" if kind == "rest" else "PUT"
    for name in ("locks", "data", "snapshots"):
        front.inject(method=put, path=f"/{name}/", status=502, forward=True)
    front.inject(method=put, path="/index/", status=429)
    front.inject(method="DELETE", path="/index/", status=503, forward=True)
    front.inject(method="GET", path="/data/.", truncate=20)
    backup = back_up(box, dropped=None)
    assert box.json("prune", "--forget", old, "--yes")["repackedPacks"] == 1
    assert [fault.hits for fault in front.faults] == [1] * 6
    assert list(repository.files("snapshots/")) == [f"snapshots/{backup[0]}"]
    assert not repository.files("locks/")
    assert "additional files" not in Restic(repository).check()
    assert_restores(box, *backup)


def listing_of(repository, directory, most):
    """The server's list, with only so many files."""
    if repository.address.startswith("s3:"):
        return repository.server.call("GET", query={
            "list-type": "2", "prefix": f"{repository.name}/{directory}/", "max-keys": most})
    return json.dumps([{"name": name.rpartition("/")[2], "size": size} for name, size
                       in repository.files(f"{directory}/").items()][:most]).encode()


@pytest.mark.parametrize("kind", SERVED)
def test_a_list_that_is_cut_short_deletes_nothing(kind, make_box, cleanup):
    repository = new_repository(kind)
    front = cleanup.enter_context(Front(repository))
    box = started(make_box(repository.through(front)))
    back_up(box, file=0.1)
    back_up(box, file=0.1)
    files = repository.files()

    def prune_with(directory, body):
        front.faults.clear()
        fault = front.inject(method="GET", path=f"/{directory}/$|{directory}%2F$", times=math.inf,
                             status=200, body=body)
        result = box.backup("prune", check=False)
        assert fault.hits and repository.files() == files, result.stderr
        return result.stderr

    def seemingly_whole(directory):
        return listing_of(repository, directory, 1).replace(b">true</IsT", b">false</IsT")

    whole = listing_of(repository, "snapshots", 100)
    after_one = whole.index(b"</Contents>") + 11 if kind == "s3" else whole.index(b"}") + 1
    for body in (b"", whole[:after_one]):
        assert "malformed list" in prune_with("snapshots", body)
    assert prune_with("snapshots", seemingly_whole("snapshots")) == ""
    assert "no data was deleted" in prune_with("index", seemingly_whole("index"))

    # The packs that seem to be missing are read and stored anew.
    front.faults.clear()
    front.inject(method="GET", path="/data/$|data%2F$", status=200, body=seemingly_whole("data"))
    box.backup("prune")
    Restic(repository).check()


def test_a_list_of_s3_goes_on_over_pages(make_box, cleanup):
    repository = new_repository("s3")
    front = cleanup.enter_context(Front(repository))
    box = started(make_box(repository.through(front)))
    back_up(box, file=4)
    # MinIO's own first page and token, without a thousand files.
    front.inject(path=r"\?list-type.*data%2F$", status=200, body=listing_of(repository, "data", 1))
    result = box.json("check")
    assert (result["packs"], result["damagedFiles"]) == (3, [])
    assert [each.status for each in front.requests if "continuation-token" in each.path] == [200]


@pytest.mark.parametrize("kind", ["s3", *more("directory")])
def test_a_killed_backup_goes_on_with_the_packs_that_are_still_there(kind, make_box, cleanup):
    repository = new_repository(kind)
    stepper = cleanup.enter_context(Stepper(repository))
    box = started(make_box(stepper.repository))
    contents = write_files(box, file=13)
    stepper.kill_at(box.arguments("run", "--all"), "put data", 4)
    gone, cut, *_ = repository.files("data/")
    repository.delete(gone)
    repository.write(cut, repository.read(cut)[:MIB])
    box.orlop.restart()
    result = box.json("run", "--all")
    assert 7 * MIB < result["traffic"]["sentBytes"] < 7.1 * MIB
    assert not repository.files("locks/")
    assert_restores(box, result["items"][0]["backup"]["id"], contents)
    assert box.json("prune")["deletedPacks"] == 1
    Restic(repository).check()
