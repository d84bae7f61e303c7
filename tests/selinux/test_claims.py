"""Directory, image and raw block claims."""

from claim_sets import (BUSY, KINDS, OTHER_LEVEL, WRITER_LEVEL, create_claims, expect,
                        expect_copies_serve_other_pods, start_pod, start_writer, write)
from harness import objects
from harness.guest import TIMEOUT, pod
from harness.selinux import POD_FILE, at_level


def test_clones_serve_other_pods(guest, api):
    start_writer(guest, api, BUSY)
    for name in ("user", "reader"):
        create_claims(api, name, "from_claim", of="writer")
    expect_copies_serve_other_pods(guest, api)
    expect(guest, api, "writer", "first")


def test_exports_are_imported_for_other_pods(guest, api):
    start_writer(guest, api)
    for kind in KINDS:
        archive = f"/var/tmp/{kind}.tar.gz"
        guest.run("orlop", "volume", "export", f"{api.namespace}/writer-{kind}", "-o", archive)
        for name in ("user", "reader"):
            guest.run("orlop", "volume", "import", archive, f"{api.namespace}/{name}-{kind}")
    expect_copies_serve_other_pods(guest, api)


def test_claims_grow_in_use(guest, api):
    start_writer(guest, api)
    for kind in KINDS:
        api.patch("PersistentVolumeClaim", f"writer-{kind}",
                  {"spec": {"resources": {"requests": {"storage": "96Mi"}}}})
    for kind in KINDS:
        api.wait("PersistentVolumeClaim", f"writer-{kind}", "grow",
                 lambda claim: claim["status"]["capacity"]["storage"] == "96Mi", timeout=TIMEOUT)
    guest.exec(api, "writer", """
        for file in /directory/large /image/large /dev/raw; do
            dd if=/dev/zero of=$file bs=1M seek=1 count=64 conv=fsync status=none
        done""")
    expect(guest, api, "writer", "first")


def test_a_read_only_class_serves_a_pod_that_asks_only_to_read(guest, api):
    """Otherwise the container runtime tries to relabel the mount, and the pod does not start."""
    start_writer(guest, api)
    for kind in ("directory", "image"):
        class_name = objects.unique_name("read-only")
        api.create(objects.storage_class(class_name, parameters={"type": kind},
                                         mount_options=["ro"]))
        api.create(objects.claim(f"reader-{kind}", class_name, "32Mi", from_claim=f"writer-{kind}"))
    api.create(objects.claim("reader-block", "orlop-image", "32Mi", mode="Block",
                             from_claim="writer-block"))
    start_pod(api, "reader", OTHER_LEVEL, read_only=True)
    expect(guest, api, "reader", "first")


def test_an_image_may_be_labelled_by_a_mount_option(guest, api):
    class_name = objects.unique_name("labelled")
    api.create(objects.storage_class(class_name, parameters={"type": "image"},
                                     mount_options=[f'context="{POD_FILE}:{WRITER_LEVEL}"']))
    api.create(objects.claim("data", class_name))
    api.create(at_level(pod("app", ["data"]), WRITER_LEVEL))
    assert guest.exec(api, "app", "echo text >/data/file; cat /data/file").stdout == "text\n"
    assert f'context="{POD_FILE}:{WRITER_LEVEL}"' in guest.read("/proc/1/mounts").decode()


def test_volumes_outlast_a_restart_of_orlop_and_a_reboot(guest, api):
    start_writer(guest, api)
    guest.run("systemctl", "restart", "orlop")
    expect(guest, api, "writer", "first")
    # The sockets are new, and lie in directories that the kubelet has relabelled by now.
    create_claims(api, "user", "from_claim", of="writer")
    start_pod(api, "user", OTHER_LEVEL)
    write(guest, api, "user", "own")

    guest.reboot()
    guest.wait_orlop_healthy()
    assert guest.read("/sys/fs/selinux/enforce") == b"1"
    for name, word in (("writer", "first"), ("user", "own")):
        expect(guest, api, name, word)
        write(guest, api, name, "again")
