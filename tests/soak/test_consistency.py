"""Snapshots of volumes in use restore to a state that a power cut could have left."""

import pytest
from busy_volume import CLASSES, BusyVolume, snapshot_class, wait_snapshot_error

from harness import objects
from harness.guest import TIMEOUT, pod
from harness.wait import wait_for

SNAPSHOTS = 20
ON_EXT4 = pytest.mark.parametrize("filesystem", ["ext4"], indirect=True)


def take_snapshots(volume, count, class_name=None):
    names = [f"snapshot-{index}" for index in range(count)]
    for name in names:
        snapshot = volume.api.create(objects.snapshot(name, "data", class_name))
        volume.api.wait_ready_to_use(name, timeout=TIMEOUT)
        # A retry would hide any failure. Only a slow machine's overlong pause is excused.
        for event in volume.api.events(snapshot, "SnapshotCreationFailed"):
            assert "maxPause" in event["message"]
        volume.wait_for_progress()
    # The checks go faster without it.
    volume.api.delete("Pod", "writer")
    return names


@pytest.mark.parametrize("kind", CLASSES)
def test_every_snapshot_of_a_busy_volume_is_sound(guest, filesystem, api, kind):
    volume = BusyVolume(guest, api, kind)
    verdicts = volume.check(take_snapshots(volume, SNAPSHOTS))
    print(verdicts)

    assert [verdict for verdict in verdicts if "fault" in verdict] == []
    steps = [verdict["step"] for verdict in verdicts]
    assert steps == sorted(set(steps)), "the writer was at work between any two snapshots"
    if kind == "directory" and filesystem != "btrfs":
        # Two passes give more than a power cut would: even what was never flushed is there.
        assert {verdict["unflushed_lag"] for verdict in verdicts} <= {0, 1}


@pytest.mark.parametrize("filesystem", ["ext4", "xfs"], indirect=True)
def test_so_is_every_snapshot_whose_changes_fanotify_has_named(guest, filesystem, api):
    volume = BusyVolume(guest, api, "directory", idle_files=1200)
    verdicts = volume.check(take_snapshots(volume, 10))
    print(verdicts)
    assert [verdict for verdict in verdicts if "fault" in verdict] == []
    assert {verdict["unflushed_lag"] for verdict in verdicts} <= {0, 1}
    assert "by the changes that fanotify named" in guest.journal("orlop")


# A subvolume snapshot and the reflink of an image are atomic with or without a pause.
@pytest.mark.parametrize("filesystem, kind", [
    ("ext4", "directory"), ("ext4", "image"), ("ext4", "block"), ("xfs", "directory"),
], indirect=["filesystem"], scope="module")
def test_the_same_check_fails_with_consistency_off(guest, filesystem, api, kind):
    volume = BusyVolume(guest, api, kind)
    names = take_snapshots(volume, 5, snapshot_class(api, consistency="best-effort"))
    verdicts = volume.check(names)
    print(verdicts)
    assert any("fault" in verdict for verdict in verdicts)


@ON_EXT4
@pytest.mark.parametrize("kind", CLASSES)
def test_a_copy_that_cannot_fit_the_pause_is_refused_beforehand(guest, filesystem, api, kind):
    volume = BusyVolume(guest, api, kind)
    api.create(objects.snapshot("hasty", "data", snapshot_class(api, maxPause="1ms")))
    message = wait_snapshot_error(api, "hasty")
    assert "were not paused" in message and "maxPause" in message
    volume.wait_for_progress()


@ON_EXT4
def test_a_writer_outside_the_pods_fails_the_snapshot_until_it_stops(guest, filesystem, api):
    volume = BusyVolume(guest, api, "directory")
    guest.run("systemd-run", "--unit=outsider", "sh", "-c",
              f"while sleep 0.01; do echo; done >{volume.path}/outside")
    try:
        api.create(objects.snapshot("disturbed", "data"))
        assert "has a file of the volume open" in wait_snapshot_error(api, "disturbed")
    finally:
        guest.run("systemctl", "stop", "outsider")
    api.wait_ready_to_use("disturbed", timeout=TIMEOUT)
    assert "fault" not in volume.check(["disturbed"])[0]


POSTGRES = """
export PGDATA=/data/pgdata
test -d $PGDATA || initdb --no-sync --no-locale --wal-segsize=1 >/dev/null
# The kubelet opens every file to the fsGroup at each mount, which PostgreSQL refuses.
chmod 700 $PGDATA
rm -f $PGDATA/postmaster.pid
postgres -k /tmp -c listen_addresses= -c shared_buffers=8MB -c max_wal_size=16MB \\
    -c min_wal_size=4MB -c dynamic_shared_memory_type=mmap &"""

BANK = """
CREATE TABLE account AS SELECT id, 1000 AS balance FROM generate_series(0, 999) id;
ALTER TABLE account ADD PRIMARY KEY (id);
CREATE TABLE transfer (id serial PRIMARY KEY);
CREATE PROCEDURE trade() LANGUAGE plpgsql AS $$ BEGIN LOOP
    UPDATE account SET balance = balance - 7 WHERE id = (SELECT floor(random() * 1000)::int);
    UPDATE account SET balance = balance + 7 WHERE id = (SELECT floor(random() * 1000)::int);
    INSERT INTO transfer DEFAULT VALUES;
    COMMIT;
END LOOP; END $$;"""

PSQL = "psql -h /tmp -d postgres -qAt -v ON_ERROR_STOP=1"


class Postgres:
    def __init__(self, guest, api, name, claim):
        self.guest, self.api, self.name = guest, api, name
        api.create(pod(name, {"/data": claim}, POSTGRES, programs=True))
        guest.exec(api, name, f"until {PSQL} -c '' 2>/dev/null; do sleep 2; done")

    def query(self, text):
        return self.guest.exec(self.api, self.name, PSQL, input=text).stdout.strip()

    def transfers(self):
        """Checks the books, and returns how many transfers they hold."""
        assert self.query("SELECT sum(balance), count(*) FROM account") == "1000000|1000"
        count, last = self.query("SELECT count(*), coalesce(max(id), 0) FROM transfer").split("|")
        assert count == last
        return int(count)


@ON_EXT4
@pytest.mark.parametrize("kind", ["directory", "image"])
def test_postgresql_restarts_and_recovers_from_a_snapshot_under_load(guest, filesystem, api, kind):
    api.create(objects.claim("data", CLASSES[kind], "256Mi"))
    Postgres(guest, api, "first", "data").query(BANK)
    api.delete("Pod", "first")
    api.wait_gone("Pod", "first", timeout=TIMEOUT)

    server = Postgres(guest, api, "second", "data")
    assert server.transfers() == 0
    guest.exec(api, "second", f"{PSQL} -c 'CALL trade()' </dev/null >/dev/null 2>&1 &")
    committed = wait_for("some load", lambda: (n := server.transfers()) > 200 and n, TIMEOUT)
    api.create(objects.snapshot("loaded", "data"))
    api.wait_ready_to_use("loaded", timeout=TIMEOUT)
    afterwards = server.transfers()
    wait_for("the load to go on", lambda: server.transfers() > afterwards, TIMEOUT)
    api.delete("Pod", "second")

    api.create(objects.claim("restored", CLASSES[kind], "256Mi", from_snapshot="loaded"))
    restored = Postgres(guest, api, "third", "restored")
    assert committed <= restored.transfers() <= afterwards
    restored.query("CREATE EXTENSION amcheck; SELECT bt_index_check('account_pkey', true), "
                   "bt_index_check('transfer_pkey', true);")
    assert "automatic recovery in progress" in guest.pod_log(api, "third")
