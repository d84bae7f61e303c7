"""orlop status, show, doctor and metrics, and the store's links."""

import json
import os
import pty
import re
import socket
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from harness import objects
from harness.csi import MIB, Driver, refused
from harness.orlop import run_orlop
from harness.other_driver import permit_snapshot_controller
from harness.process import free_port
from harness.storage_node import CLAIM, SNAPSHOT, condition_of
from harness.wait import wait_for

SAMPLE = re.compile(r'([a-z_]+)(\{(?:[a-z]+="(?:[^"\\\n]|\\["\\n])*"[,}])+)? (-?\d+(?:\.\d+)?)')


def parse_metrics(text):
    """Checks the text format, and returns {name and labels: value}."""
    samples, family = {}, None
    for line in text.splitlines():
        if line.startswith("# TYPE "):
            family = line.split()[2]
        elif not line.startswith("# HELP "):
            name, labels, value = SAMPLE.fullmatch(line).groups("")
            assert re.fullmatch(f"{family}(_bucket|_sum|_count)?", name)
            assert name + labels not in samples
            samples[name + labels] = float(value)
    return samples


def on_terminal(orlop, *arguments, **env):
    master, slave = pty.openpty()
    try:
        orlop.cli(*arguments, stdout=slave, check=False,
                  env={"TERM": "xterm", "NO_COLOR": ""} | env)
        return os.read(master, 65536).decode()
    finally:
        os.close(master)
        os.close(slave)


def doctor(orlop, *arguments):
    """The findings that are not ok, by check, and the names of all checks."""
    result = run_orlop("doctor", *orlop.run_arguments()[1:], *arguments, "--json", check=False)
    findings = json.loads(result.stdout)["findings"]
    assert result.returncode == any(each["level"] == "problem" for each in findings)
    wrong = {}
    for each in findings:
        assert bool(each.get("remedy")) == (each["level"] != "ok"), each
        if each["level"] != "ok":
            line = "{level}: {message}: {remedy}\n".format(**each)
            wrong[each["check"]] = wrong.get(each["check"], "") + line
    return wrong, {each["check"] for each in findings}


def test_status_show_and_metrics_tell_of_a_filling_volume(api, node):
    orlop = node.orlop
    pv, _ = (node.bound_claim(name, size="1Mi")["metadata"]["name"] for name in ("full", "empty"))
    (orlop.state_dir / "volumes" / pv / "data/file").write_bytes(b"x" * (MIB * 9 // 10))
    node.ready_snapshot("first", "full")
    orlop.restart().wait_healthy()  # rather than wait until the last measurement is stale

    near, = wait_for("a volume near its limit", lambda: orlop.status()["nearLimit"])
    assert (near["id"], near["usableBytes"]) == (pv, MIB)
    text = orlop.cli("status").stdout
    assert re.search(rf"^Near limit: +\[#{{18}}--\] 9\d% of .*: {api.namespace}/full$", text, re.M)
    assert re.search(r"^Used: +\[[#-]{20}\] \d+%$", text, re.M)
    assert len(text.splitlines()) <= 24 and "\x1b" not in text
    assert "\x1b[32mhealthy\x1b[0m" in on_terminal(orlop, "status")
    assert "\x1b" not in on_terminal(orlop, "status", NO_COLOR="1")

    volume = orlop.cli_json("volume", "show", f"{api.namespace}/full")
    snapshot = orlop.cli_json("snapshot", "show", f"{api.namespace}/first")
    assert (volume["usedBytes"], volume["snapshots"]) == (near["usedBytes"], [snapshot])
    assert snapshot["id"] in orlop.cli("volume", "show", pv).stdout
    assert snapshot["path"] in orlop.cli("snapshot", "show", snapshot["id"]).stdout
    assert "volume list" in orlop.cli("volume", "show", "no/such", check=False).stderr

    samples = parse_metrics(orlop.cli("metrics").stdout)
    labels = f'{{volume="{pv}",namespace="{api.namespace}",persistentvolumeclaim="full"}}'
    assert samples["orlop_volume_used_bytes" + labels] == near["usedBytes"]
    assert samples["orlop_volume_size_bytes" + labels] == MIB
    assert 0 <= samples["orlop_volume_last_snapshot_age_seconds" + labels] < 600
    assert sum("last_snapshot" in name for name in samples) == 1

    orlop.kubeconfig = orlop.directory / "missing"
    orlop.restart()
    assert orlop.cli_json("volume", "show", f"{api.namespace}/full")["id"] == pv


@pytest.mark.root
def test_status_shows_work_in_progress(make_orlop, tmp_path):
    gate, mkfs = tmp_path / "gate", tmp_path / "mkfs.ext4"
    mkfs.write_text(f"#!/bin/sh\nwhile [ ! -e {gate} ]; do sleep 0.1; done; exit 1\n")
    mkfs.chmod(0o755)
    orlop = make_orlop(env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    with Driver(orlop) as driver, ThreadPoolExecutor() as pool:
        creating = pool.submit(driver.create, "slow", parameters={"type": "image"})
        try:
            work, = wait_for("the work to show", lambda: orlop.status()["work"])
            assert work.items() >= {"operation": "create", "id": "slow", "running": True}.items()
            assert "create volume slow, running for" in orlop.cli("status", check=False).stdout
        finally:
            gate.touch()
        assert creating.exception()
    assert orlop.status()["work"] == []


def test_links_follow_the_items_and_are_mended_at_start(api, node):
    claims, snapshots = (node.orlop.state_dir / name for name in ("by-claim", "by-snapshot"))
    node.write(node.bound_claim("data"), "linked")
    node.ready_snapshot("first", "data")
    link = claims / api.namespace / "data"
    wait_for("the links", (snapshots / api.namespace / "first/file").exists)
    assert (link / "file").read_text() == "linked" and not os.path.isabs(os.readlink(link))

    node.orlop.stop()
    link.rename(link.with_name("stray"))
    node.orlop.start()
    wait_for("the links to be mended", lambda: os.listdir(link.parent) == ["data"])
    api.delete(SNAPSHOT, "first")
    api.delete(CLAIM, "data")
    wait_for("the links to go", lambda: os.listdir(claims) == os.listdir(snapshots) == [])


def test_the_boot_check_judges_orlop_alone(api, control_plane, make_node, make_orlop):
    def verdicts(orlop):
        return [orlop.cli("status", *flag, check=False).returncode
                for flag in ([], ["--boot-check"])]

    node = make_node()
    node.bound_claim("data", annotations={"schedule.orlop/interval": "soon"})
    wait_for("a bad schedule", lambda: node.condition("Schedules"))
    assert verdicts(node.orlop) == [1, 0]
    node.orlop.stop()
    assert verdicts(node.orlop) == [1, 1]
    assert verdicts(make_orlop(config={"reserve": "1000Ti"})) == [1, 0]

    powerless = make_orlop(kubeconfig=control_plane.kubeconfig(user="nobody", groups=()),
                           config={"apply": False, "reserve": "1Mi"})
    wait_for("a refusal", lambda: condition_of(powerless, "Provisioner")["reason"] == "Forbidden")
    assert verdicts(powerless) == [1, 1]


def test_metrics_over_tcp(make_orlop):
    port = free_port()
    orlop = make_orlop(config={"metricsAddress": f"127.0.0.1:{port}", "reserve": "1Mi"})
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with Driver(orlop) as driver:
        driver.create("odd", parameters={"csi.storage.k8s.io/pvc/namespace": "..",
                                         "csi.storage.k8s.io/pvc/name": 'a"b\\c\nd'})
        with refused("ALREADY_EXISTS"):
            driver.create("odd", size=32 * MIB)
    assert not (orlop.state_dir / "by-claim").exists()

    silent = [socket.create_connection(("127.0.0.1", port)) for _ in range(12)]
    samples = parse_metrics(fetch(f"http://127.0.0.1:{port}/metrics").read().decode())
    create = '{kind="volume",operation="create"'
    assert samples[f"orlop_operations_total{create}}}"] == 2
    assert samples[f"orlop_operation_errors_total{create}}}"] == 1
    buckets = [value for name, value in samples.items() if f"_bucket{create}" in name]
    assert buckets == sorted(buckets) and buckets[-2:] == [2, 2]
    assert (samples["orlop_volumes"], samples["orlop_api_connected"]) == (1, 0)
    assert any(r'claim="a\"b\\c\nd"' in name for name in samples)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(f"http://127.0.0.1:{port}/")
    with pytest.raises(OSError):
        fetch(f"http://127.0.0.1:{port}/metrics?" + "x" * 10000)

    second = make_orlop(config=orlop.config)
    assert "metricsAddress" in condition_of(second, "Metrics")["message"]
    second.stop()
    orlop.stop()
    for connection in silent:
        connection.close()
    assert "left a handle open" not in orlop.log() + second.log()


@pytest.mark.parametrize("address", ["9817", ":9817", "localhost:9817", "127.0.0.1:65536"])
def test_a_wrong_metrics_address(make_orlop, address):
    orlop = make_orlop(config={"metricsAddress": address}, start=False)
    result = run_orlop(*orlop.run_arguments(), check=False)
    assert result.returncode == 2 and "metricsAddress: expected an IP address" in result.stderr


def test_doctor_finds_what_is_wrong_in_the_cluster(api, node):
    orlop = node.orlop
    assert "kubeletDir" in doctor(orlop)[0]["Registration"]
    api.patch("Node", node.name, {"metadata": {"annotations": {
        "csi.volume.kubernetes.io/nodeid": json.dumps({objects.DRIVER: node.name})}}})
    wrong, checks = doctor(orlop)
    assert checks >= {"Daemon", "Kernel", "Filesystem", "Quotas", "Space", "TLS", "Clock",
                      "Encryption",
                      "Credentials", "Registration", "Controllers", "DefaultClass", "Stuck"}
    assert "problem" not in "".join(wrong.values())
    assert str(orlop.state_dir) in orlop.cli("doctor").stdout

    api.create(objects.storage_class(objects.unique_name("other"), provisioner="other.example",
                                     annotations={
                                         "storageclass.kubernetes.io/is-default-class": "true"}))
    permit_snapshot_controller(api)
    labels = {"app": "other"}
    api.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "other"},
                "spec": {"selector": {"matchLabels": labels}, "template": {
                    "metadata": {"labels": labels},
                    "spec": {"containers": [{"name": "snapshot-controller", "image": "none"}]}}}})
    api.create(objects.claim("patient"))
    api.wait_event(api.create(objects.claim("shared", access="ReadWriteMany", mode="Block",
                                            node=node.name)),
                   "ProvisioningFailed")
    api.wait(CLAIM, "shared", "be due", lambda claim: (
        "volume.kubernetes.io/storage-provisioner" in claim["metadata"]["annotations"]))
    orlop.stop()
    assert "Stuck" not in doctor(orlop)[0]
    wrong, _ = doctor(orlop, "--stuck-after", "0")
    assert "systemctl start orlop" in wrong["Daemon"]
    assert "kubectl annotate storageclass other-" in wrong["DefaultClass"]
    assert "delete deployment other" in wrong["Controllers"]
    assert "describe persistentvolumeclaims shared" in wrong["Stuck"]
    assert "patient" not in wrong["Stuck"]


def test_doctor_finds_what_is_wrong_with_the_machine_and_the_credentials(control_plane, make_orlop):
    orlop = make_orlop(config={"reserve": "1000Ti"}, start=False)
    wrong, _ = doctor(orlop)
    assert "lower `reserve`" in wrong["Space"] and wrong["Credentials"].startswith("problem")
    assert not orlop.state_dir.exists()

    def with_certificate(*groups, **dates):
        certificate = control_plane.ca.client("someone", groups, **dates)
        return doctor(orlop, "--kubeconfig", control_plane.kubeconfig(certificate=certificate))[0]

    assert "may not create" in with_certificate()["Credentials"]
    assert "renew" in with_certificate("system:masters", not_after=timedelta(days=3))["Credentials"]
    assert "set the clock" in with_certificate(not_before=timedelta(days=3))["Clock"]
    misnamed = control_plane.kubeconfig()
    misnamed.write_text(re.sub(r"( *)server: ", r"\1tls-server-name: wrong.example\n\1server: ",
                               misnamed.read_text()))
    assert "cannot trust" in doctor(orlop, "--kubeconfig", misnamed)[0]["TLS"]

    orlop.start().stop()
    orlop.state_dir.rename(orlop.directory / "unmounted")
    assert "mount the data disk" in doctor(orlop)[0]["Filesystem"]
