"""What worked against the last release still works, and each opens what the other has stored.

mk/release.mk names that release. `make test-cluster` builds it in the folder LAST_RELEASE_TREE.
"""

import json
import os
import re
from pathlib import Path

import pytest

from harness.archives import gnu_tar
from harness.objects import name_of
from harness.paths import orlop_binary
from harness.process import run
from harness.schedules import LONG_TERM, annotate, plant, series
from harness.storage_node import CLAIM, SNAPSHOT
from harness.wait import wait_for

TREE = Path(os.environ.get("LAST_RELEASE_TREE", "/nonexistent"))
pytestmark = pytest.mark.skipif(
    not TREE.exists(), reason="needs `make test-cluster`, in a clone with the project's history")
CLASSES = ("orlop", "orlop-image")


@pytest.fixture
def released():
    return TREE / "build/orlop"


def switch(node, binary):
    """As an upgrade or an OS rollback does."""
    node.orlop.stop()
    node.orlop.binary = binary
    node.orlop.start().wait_healthy()


def command(binary, node, *arguments):
    return run(binary, *arguments, "--socket", node.orlop.socket).stdout


@pytest.mark.root
@pytest.mark.parametrize("direction", ["upgrade", "rollback"])
def test_each_opens_what_the_other_has_stored(api, node, released, tmp_path, direction):
    writer, reader = (released, orlop_binary())[::1 if direction == "upgrade" else -1]
    switch(node, writer)
    for name in CLASSES:
        pv = node.bound_claim(name, storage_class=name, size="100M")
        node.write(pv, "earlier")
        node.ready_snapshot(name, name)
        node.write(pv, "later")
        command(writer, node, "volume", "export", name_of(pv), "-o", tmp_path / name)

    switch(node, reader)
    for name in CLASSES:
        pv, both = node.pv_of(name), f"{api.namespace}/{name}"
        assert node.read(pv) == "later"
        restore_size = api.get(SNAPSHOT, name)["status"]["restoreSize"]
        restored = node.bound_claim(f"{name}-restored", storage_class=name, size=restore_size,
                                    from_snapshot=name)
        assert node.read(restored) == "earlier"
        command(reader, node, "volume", "import", tmp_path / name, f"{both}-imported",
                "--kubeconfig", api.kubeconfig)
        assert node.read(node.pv_of(f"{name}-imported")) == "later"
        node.ready_snapshot(f"{name}-again", name)
        command(reader, node, "volume", "rollback", both, both, "--yes")

    switch(node, writer)
    for name in CLASSES:
        assert node.read(node.pv_of(name)) == "earlier"
    for kind in (SNAPSHOT, CLAIM):
        for each in api.list(kind):
            api.delete(kind, name_of(each))
    node.wait_store_empty()


def test_it_prunes_no_snapshot_that_is_kept_for_its_day(api, node, released):
    node.bound_claim("data")
    for day in (1, 2, 3):
        plant(api, "data", f"2001-01-0{day}T00:00:00Z", day)
    annotate(api, "data", interval="366d", keep="1", keep_daily="3")
    wait_for("two days to be kept, beside the newest", lambda: (
        series(api, label=LONG_TERM) == [2, 3] and series(api) == [4]))

    switch(node, released)
    annotate(api, "data", interval="5s")

    def has_pruned_its_own():
        seen.update(name_of(each) for each in api.list(SNAPSHOT))
        return seen - {name_of(each) for each in api.list(SNAPSHOT)}

    seen = set()
    wait_for("the release to prune", has_pruned_its_own)
    assert series(api, label=LONG_TERM) == [2, 3]


def fields_of(value, path=""):
    if isinstance(value, list):
        return {field for each in value for field in fields_of(each, f"{path}[]")}
    if isinstance(value, dict):
        return {field for key, each in value.items() for field in fields_of(each, f"{path}.{key}")}
    return {f"{path}: {type(value).__name__}"}


def test_its_commands_work_against_this_daemon_and_no_field_has_gone(api, node, released, tmp_path):
    switch(node, released)
    node.write(node.bound_claim("data"), "kept")
    node.ready_snapshot("first", "data")
    claim, snapshot = f"{api.namespace}/data", f"{api.namespace}/first"
    commands = [["status"], ["volume", "show", claim], ["volume", "list"], ["snapshot", "list"],
                ["snapshot", "show", snapshot], ["share", "list"], ["metrics"],
                ["volume", "export", claim, "-o", tmp_path / "archive"],
                ["snapshot", "export-all", tmp_path], ["volume", "adopt", claim],
                ["volume", "rollback", claim, snapshot, "--yes"]]

    def everything(binary):
        found = set()
        for each in commands:
            result = json.loads(command(binary, node, *each, "--json"))
            found |= fields_of(result, " ".join(each[:2]))
            found |= {metric["name"] for metric in result.get("metrics", [])}
        for each in (["version"], ["doctor", *node.orlop.run_arguments()[1:]]):
            result = json.loads(run(binary, *each, "--json", check=False).stdout)
            found |= fields_of(result, each[0])
        assert gnu_tar("-xzOf", tmp_path / "archive", "./file") == b"kept"
        return found

    before = everything(released)
    switch(node, orlop_binary())
    assert before - everything(released) == set()
    assert before - everything(orlop_binary()) == set()


def commands_and_flags(binary):
    names = re.findall(r"^  ([a-z][a-z -]*?)  ", run(binary, "--help").stdout, re.MULTILINE)
    return {(name, flag) for name in names for flag in re.findall(
        r"^ +(?:(-\w), )?(--[a-z-]+)", run(binary, *name.split(), "--help").stdout, re.MULTILINE)}


def test_no_command_or_flag_has_gone(released):
    before = commands_and_flags(released)
    assert ("volume export", ("-o", "--output")) in before
    assert before - commands_and_flags(orlop_binary()) == set()


def test_no_configuration_key_has_gone(tmp_path):
    keys = re.findall(r"^\| `([a-z][A-Za-z]+)` \|.*\|.*\|.*\|$",
                      (TREE / "docs/configuration.md").read_text(), re.MULTILINE)
    assert {"stateDir", "autoAdopt"} <= set(keys)

    def is_unknown(key):
        config = tmp_path / "config.yaml"
        config.write_text(f"{key}: [[]]\n")
        return "unknown key" in run(orlop_binary(), "render", "--config", config,
                                    check=False).stderr

    assert is_unknown("stateDirectory")
    assert [key for key in keys if is_unknown(key)] == []
