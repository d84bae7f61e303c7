"""The command line: help, usage errors, exit statuses, tables and JSON."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import objects
from harness.csi import Driver
from harness.orlop import run_orlop
from harness.paths import CACHE, ROOT
from harness.wait import wait_for


def commands():
    """As `orlop --help` lists them."""
    return re.findall(r"^  (\S+(?: \S+)?)  ", run_orlop("--help").stdout, re.MULTILINE)


def table(text):
    """Rows as dicts. Cells are cut at the header's columns, so a misaligned table fails."""
    header, *lines = text.splitlines()
    starts = [match.start() for match in re.finditer(r"\S+", header)]
    spans = list(zip(starts, [*starts[1:], None]))
    return [{header[start:end].strip(): line[start:end].rstrip() for start, end in spans}
            for line in lines]


def test_every_command_has_help_and_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert {"run", "status", "volume list", "snapshot list", "version"} <= set(commands())
    for command in commands():
        text = run_orlop(*command.split(), "--help").stdout
        assert text.startswith(f"Usage: orlop {command} ")
        assert text == run_orlop("help", *command.split()).stdout
        assert f"orlop {command}" in manual
        for flag in re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", text, re.MULTILINE):
            assert flag in manual, f"{flag} of {command} is not documented"


def test_version():
    told = json.loads(run_orlop("version", "--json").stdout)
    version, libraries = told["version"], told["libraries"]
    assert re.fullmatch(r"\d+\.\d+\.\d+(\+\d+\.g[0-9a-f]{7}(\.dirty)?)?", version)
    assert run_orlop("--version").stdout == f"orlop {version}\n"
    assert libraries["musl"].startswith((CACHE / "sources/musl/VERSION").read_text().strip())
    assert run_orlop("version").stdout.splitlines() == [
        f"orlop {version}", *(f"  {name} {number}" for name, number in libraries.items())]


@pytest.mark.parametrize("arguments, message", [
    ([], "Usage: orlop COMMAND"),
    (["volume"], "volume list"),
    (["verison"], 'unknown command "verison" (did you mean "version"?)'),
    (["volume", "lst"], 'did you mean "volume list"?'),
    (["version", "--jsno"], "unknown flag --jsno (did you mean --json?)"),
    (["version", "--json=no"], "--json takes no value"),
    (["version", "--", "--json"], 'unexpected argument "--json"'),
    (["version", "a\x1b[2J"], r'unexpected argument "a\x1b[2J"'),
])
def test_wrong_usage(arguments, message):
    result = run_orlop(*arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("arguments, message", [
    (["--wait"], "--wait needs a value"),
    (["--wait", ""], "--wait needs a value"),
    (["--wait", "--json"], "--wait needs a value"),
    (["--wait=60"], '"60" is not a duration'),
])
def test_wrong_flag_values(tmp_path, arguments, message):
    result = run_orlop("status", "--socket", tmp_path / "socket", *arguments, check=False)
    assert result.returncode == 2
    assert message in result.stderr


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = run_orlop("version", stdout=full, check=False)
    assert result.returncode == 1
    assert "No space left" in result.stderr


def test_without_a_daemon(make_orlop):
    orlop = make_orlop(start=False)
    for command in ("status", "status --wait 200ms", "volume list", "snapshot list --json"):
        result = orlop.cli(*command.split(), check=False)
        assert (result.returncode, result.stdout) == (1, "")
        assert f"no daemon is listening on {orlop.socket}" in result.stderr
    status = orlop.status()
    assert status["healthy"] is False
    assert status["conditions"][0]["reason"] == "Unreachable"


def test_the_socket_is_looked_up_in_the_configuration(make_orlop, tmp_path):
    orlop = make_orlop()
    (tmp_path / "config.yaml").write_text(f"socket: {orlop.socket}\n")
    result = run_orlop("volume", "list", "--json", "--config", tmp_path / "config.yaml")
    assert json.loads(result.stdout) == {"volumes": []}


def test_wait_outlasts_the_daemons_start(make_orlop, control_plane, api):
    orlop = make_orlop(control_plane, start=False)
    api.create(objects.node(orlop.node_name))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(orlop.cli, "status", "--wait", "90s")
        orlop.start()
        facts, parts = waiting.result().stdout.split("\n\n")
    assert re.search(r"^Health: +healthy$", facts, re.MULTILINE)
    assert orlop.status()["storeId"] in facts
    assert [row["STATE"] for row in table(parts) if row["PART"] == "API"] == ["Connected"]
    folded = sum(each["reason"] == "AsExpected" for each in orlop.status()["conditions"])
    [row] = [row for row in table(parts) if row["STATE"] == "AsExpected"]
    assert folded > 1 and row["MESSAGE"].startswith(f"{folded} ")


def test_wait_ends_with_the_last_answer(make_orlop):
    result = make_orlop().cli("status", "--wait", "300ms", check=False)
    assert result.returncode == 1
    assert "UNHEALTHY" in result.stdout and "NoKubeconfig" in result.stdout


def test_wait_does_not_hang_on_a_stuck_daemon(make_orlop):
    orlop = make_orlop()
    orlop.process.signal(signal.SIGSTOP)
    result = orlop.cli("status", "--wait", "100ms", check=False)
    assert result.returncode == 1
    assert "did not answer" in result.stderr


def test_volume_list_measures_what_each_volume_holds(make_orlop):
    orlop = make_orlop()
    with Driver(orlop) as driver:
        driver.create("files")
        driver.create("raw", block=True)
    (orlop.state_dir / "volumes/files/data/file").write_bytes(os.urandom(10 << 20))
    wait_for("the figures", lambda: [
        row["USED"] for row in table(orlop.cli("volume", "list").stdout)] == ["10 MiB", "-"])


def test_lists_show_claims_sizes_and_orphans(make_orlop, control_plane, api):
    orlop = make_orlop(control_plane, start=False)
    api.create(objects.node(orlop.node_name))
    orlop.start().wait_healthy()
    kept = objects.unique_name("kept")
    api.create(objects.storage_class(kept, binding="WaitForFirstConsumer", reclaim="Retain"))
    api.create(objects.claim("data", kept, size="24Mi", node=orlop.node_name))
    claim = api.wait_bound("data")
    api.create(objects.snapshot("nightly", "data", "orlop"))
    api.wait_ready_to_use("nightly")

    enforced = orlop.status()["store"]["limitsEnforced"]
    [volume] = orlop.cli_json("volume", "list")["volumes"]
    assert volume.items() >= {
        "id": claim["spec"]["volumeName"], "class": kept, "type": "directory", "block": False,
        "claim": {"namespace": api.namespace, "name": "data", "uid": claim["metadata"]["uid"]},
        "bytes": 24 << 20, "orphan": False, "ephemeral": False, "limitEnforced": enforced}.items()
    assert ("limitGap" in volume) != enforced
    [row] = table(orlop.cli("volume", "list").stdout)
    assert re.fullmatch(r"\d+[sm]", row.pop("AGE"))
    row.pop("USED")
    assert row == {"ID": volume["id"], "CLAIM": f"{api.namespace}/data", "TYPE": "directory",
                   "SIZE": "24 MiB", "ENFORCED": "yes" if enforced else "no", "ORPHAN": "no"}

    [snapshot] = orlop.cli_json("snapshot", "list")["snapshots"]
    assert snapshot["source"] == {"kind": "volume", "id": volume["id"]}
    [row] = table(orlop.cli("snapshot", "list").stdout)
    assert row.items() >= {"ID": snapshot["id"], "VOLUMESNAPSHOT": f"{api.namespace}/nightly",
                           "VOLUME": volume["id"], "SIZE": "24 MiB", "ORPHAN": "no"}.items()

    api.purge("PersistentVolumeClaim", "data")
    api.purge("PersistentVolume", volume["id"])
    wait_for("the volume to be an orphan",
             lambda: table(orlop.cli("volume", "list").stdout)[0]["ORPHAN"] == "yes")
    assert orlop.status()["store"].items() >= {"volumes": 1, "snapshots": 1, "orphans": 1}.items()
    orlop.stop()
