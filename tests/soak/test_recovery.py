"""A real node loses its cluster's database, and then its name. Each time, pods get their data."""

from harness import objects
from harness.guest import TIMEOUT, pod
from harness.guest_setup import node_files
from harness.guest_store import STATE_DIR

CLASSES = ("orlop", "orlop-image")
NAMESPACE = "default"


def start_app(api):
    for name in CLASSES:
        api.create(objects.claim(name, name, "32Mi"))
    api.create(pod("app", CLASSES))


def contents(guest, api, name="app"):
    return guest.exec(api, name, "sha256sum /orlop*/file").stdout


def test_a_wiped_database_and_a_new_host_name(guest, diagnostics):
    diagnostics.append(("the guest", guest.report))
    plane = guest.control_plane
    api = plane.api(NAMESPACE)
    start_app(api)
    guest.exec(api, "app", "for d in /orlop*; do head -c 1000000 /dev/urandom >$d/file; done; sync")
    written = contents(guest, api)
    assert len(written.splitlines()) == len(CLASSES)
    api.create(objects.snapshot("kept", "orlop"))
    api.wait_ready_to_use("kept", timeout=TIMEOUT)
    volumes = guest.sh(f"ls {STATE_DIR}/volumes")

    # A kubelet registers its Node only when it starts.
    guest.run("systemctl", "stop", "kubelet")
    plane.wipe_etcd()
    guest.run("systemctl", "start", "kubelet")
    guest.wait_ready()
    api = plane.api(NAMESPACE)
    start_app(api)
    for name in CLASSES:
        api.wait_event(api.get("PersistentVolumeClaim", name), "VolumeLost", timeout=TIMEOUT)
    assert [each["orphan"] for each in guest.orlop_json("volume", "list")["volumes"]] == [True] * 2
    adopted = guest.orlop_json("volume", "adopt", "--all", "--timeout", "5m")["items"]
    assert [item["result"] for item in adopted] == ["Adopted"] * 3
    assert contents(guest, api) == written
    api.wait_ready_to_use("kept", timeout=TIMEOUT)

    renamed = node_files(plane, "renamed", {})
    for path in ("/etc/hostname", "/etc/hosts", "/etc/kubernetes/kubelet.conf"):
        guest.write(path, renamed[path] if isinstance(renamed[path], str)
                    else renamed[path].read_text())
    guest.shut_down()
    api.purge("Pod", "app")
    api.delete("Node", guest.node_name)
    guest.node_name = "renamed"
    guest.boot()
    api.create(pod("after", CLASSES))
    assert contents(guest, api, "after") == written
    assert api.get("Pod", "after")["spec"]["nodeName"] == "renamed"
    assert guest.sh(f"ls {STATE_DIR}/volumes") == volumes

    guest.wait_orlop_healthy()
    levels = {each["check"]: each["level"] for each in guest.orlop_json("doctor")["findings"]}
    assert levels["Kernel"] == levels["Registration"] == "ok"
