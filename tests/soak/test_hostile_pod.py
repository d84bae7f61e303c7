"""A pod that swaps its folders for links reaches nothing outside its volume, neither while it is
snapshotted nor while its volume is deleted."""

from pathlib import Path

import pytest

from harness import folder_swapper, objects
from harness.folder_swapper import SECRET
from harness.guest import TIMEOUT, pod
from harness.guest_store import STATE_DIR, delete_everything
from harness.wait import wait_for

# On the store's own filesystem, so that not crossing mounts is no protection.
OUTSIDE = f"{STATE_DIR}/canaries"
PROGRAM = Path(folder_swapper.__file__).read_text()
SNAPSHOTS = 3


def canary_state(guest):
    """With the access times, which a read would move, since they are older than the files."""
    return guest.sh("""cd "$1"; stat -c '%n %s %a %u %h %x %y %z' . d file d/file "$2" """,
                    OUTSIDE, SECRET)


@pytest.fixture
def canaries(guest, filesystem):
    """Returns a function that checks that nothing has read or changed them."""
    guest.write("/run/folder_swapper.py", PROGRAM)
    guest.run("rm", "-rf", OUTSIDE)
    guest.sh('cd /run; python3 -c "$1" "$2"',
             "import folder_swapper, sys; folder_swapper.make_canaries(sys.argv[1])", OUTSIDE)
    guest.sh('cd "$1"; touch -a -d 2001-01-01 . d file d/file "$2"', OUTSIDE, SECRET)
    before = canary_state(guest)

    def check():
        assert canary_state(guest) == before
        assert guest.sh('find "$1"/snapshots -name "$2"', STATE_DIR, SECRET) == ""

    yield check
    guest.run("cat", f"{OUTSIDE}/file")
    assert canary_state(guest) != before, "the canaries cannot tell that they were read"
    guest.run("rm", "-rf", OUTSIDE)


def test_swapping_folders_for_links_reaches_nothing_outside(guest, filesystem, canaries, api):
    api.create(objects.claim("data", size="64Mi"))
    api.create(pod("swapper", ["data"], programs=True,
                   script=f"python3 - /data {OUTSIDE} <<'END' &\n{PROGRAM}\nEND"))
    guest.wait_running(api, "swapper")
    wait_for("the pod to swap", lambda: "swapping" in guest.pod_log(api, "swapper"), TIMEOUT, 1)

    # A best-effort snapshot pauses nothing, so all of it runs against the swaps.
    unpaused = objects.unique_name("best-effort")
    api.create(objects.snapshot_class(unpaused, parameters={"consistency": "best-effort"}))
    for snapshot_class in ("orlop", unpaused):
        for index in range(SNAPSHOTS):
            name = f"{snapshot_class}-{index}"
            api.create(objects.snapshot(name, "data", snapshot_class))
            api.wait("VolumeSnapshot", name, "be ready", lambda obj: obj["status"]["readyToUse"],
                     timeout=TIMEOUT)
    canaries()
    assert guest.run("grep", "-r", "-Dskip", SECRET, f"{STATE_DIR}/snapshots",
                     check=False).returncode == 1
    guest.exec(api, "swapper", "pidof python3")

    # Swaps and renames keep the number of names, so a consistent snapshot has them all.
    api.create(objects.claim("restored", size="64Mi", from_snapshot=f"orlop-{SNAPSHOTS - 1}"))
    api.create(pod("reader", ["restored"]))
    kinds = guest.exec(api, "reader", "for t in l p f; do find /restored -type $t | wc -l; done")
    assert kinds.stdout.split() == ["16", "8", "32"]

    # Orlop deletes no volume that a pod has mounted. A process that outlives its pod, with the
    # volume as its working folder, is the nearest that anything can come to that.
    volume = api.get("PersistentVolumeClaim", "data")["spec"]["volumeName"]
    guest.sh('mkdir "$1"; systemd-run --collect --unit straggler python3 /run/folder_swapper.py '
             '"$1" "$2"', f"{STATE_DIR}/volumes/{volume}/data/straggler", OUTSIDE)
    try:
        wait_for("the straggler to swap", lambda: guest.run(
            "test", "-d", f"{STATE_DIR}/volumes/{volume}/data/straggler/top7"), TIMEOUT, 1)
        delete_everything(guest, api)
        guest.run("systemctl", "is-active", "straggler")
    finally:
        guest.run("systemctl", "stop", "straggler", check=False)
    canaries()
