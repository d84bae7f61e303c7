"""Finding damage, the manual's way back to a healthy status, and giving backups up."""

import json

import pytest

from harness.backup_stories import assert_restores, back_up, closed_window, more, started
from harness.backup_targets import new_repository
from harness.health import conditions
from harness.restic import Restic
from harness.stores import MIB

pytestmark = pytest.mark.root


def flip(repository, name):
    data = bytearray(repository.read(name))
    data[len(data) // 4] ^= 1
    repository.write(name, bytes(data))


def cut(repository, name):
    data = repository.read(name)
    repository.write(name, data[:len(data) // 4])


def lose(repository, name):
    repository.delete(name)


def check(box):
    """Returns the damaged files, and the ids of the damaged backups."""
    result = box.backup("check", "--json", check=False)
    found = json.loads(result.stdout)
    files, backups = found["damagedFiles"], {each["id"] for each in found["damagedBackups"]}
    assert result.returncode == bool(files or backups), result.stderr
    assert ("Damaged" in conditions(box.orlop, "Backups")) == bool(files or backups)
    return files, backups


def problems(box):
    return [reason for reason, each in conditions(box.orlop, "Backups").items()
            if each["level"] == "problem"]


@pytest.mark.parametrize("kind, victim, harm, is_lost", [
    ("directory", "shared pack", flip, False),
    ("rest", "old pack", cut, True),
    ("s3", "shared pack", lose, False),
    ("rest", "index", flip, False),
    ("directory", "index", lose, False),
    ("directory", "snapshot", cut, True),
    *more(("directory", "tree pack", flip, True)),
])
def test_the_manual_leads_from_damage_to_health(make_box, kind, victim, harm, is_lost):
    repository = new_repository(kind)
    box = started(make_box(repository, settings={"window": closed_window()}))
    first = back_up(box, **{"kept": 1} if victim == "shared pack" else {"dropped": 1})
    trees, data = sorted(repository.files("data/"), key=repository.files().get)
    index, = repository.files("index/")
    name = {"shared pack": data, "old pack": data, "tree pack": trees, "index": index,
            "snapshot": f"snapshots/{first[0]}"}[victim]
    second = back_up(box, dropped=0.1)
    harm(repository, name)

    files, backups = check(box)
    assert files == ([] if (victim, harm) == ("index", lose) else [name])
    assert (first[0] in backups) == ((victim, harm) != ("index", flip))
    if victim != "index":
        before = repository.files()
        assert "no data was deleted" in box.refused("prune") and repository.files() == before

    box.run_all()
    assert check(box)[1] == ({first[0]} if is_lost else set())
    box.backup("prune", *(("--forget", first[0][:8], "--yes") if is_lost else ()))
    assert check(box) == ([], set()) and problems(box) == []
    assert name not in repository.files()
    Restic(repository).check()
    assert_restores(box, *second if is_lost else first)


def test_a_prune_alone_repairs_what_no_backup_needs(make_box):
    repository = new_repository("directory")
    box = started(make_box(repository, settings={"window": closed_window()}))
    old, _ = back_up(box, file=2)
    pack = max(repository.files("data/"), key=repository.files().get)
    with box.files("data") as directory, open(directory / "file", "r+b") as file:
        file.write(b"only its first quarter changes")
    backup = back_up(box)
    assert box.json("prune", "--forget", old, "--yes")["repackedPacks"] == 0
    data = repository.read(pack)
    repository.write(pack, bytes(100) + data[100:])
    assert check(box) == ([pack], set())
    assert box.json("prune")["repackedPacks"] == 1
    assert check(box) == ([], set())
    assert_restores(box, *backup)


def test_forget_takes_an_id_a_claim_or_a_store(make_box, tmp_path):
    box = started(make_box(new_repository("directory")))
    (tmp_path / "file").write_text("restic's")
    restic = Restic(box.repository)
    foreign = restic.backup(tmp_path, "--host", "laptop")
    first, second = (back_up(box, file=1)[0] for _ in range(2))
    box.new_claim("other")
    third = box.run_all()
    files = box.repository.files()
    for name in (first[:7], box.key("none"), "laptop/x"):
        assert "orlop backup list" in box.refused("prune", "--forget", name, "--yes")
    unasked = box.backup("prune", "--forget", first, check=False)
    assert unasked.returncode != 0 and "--yes" in unasked.stderr
    assert box.repository.files() == files

    def forget(*names):
        result = box.json("prune", "--yes", *(f"--forget={name}" for name in names))
        return sorted(result["forgotten"]), round(result["freedBytes"] / MIB)

    assert forget(first[:8], first) == ([first], 1)
    assert forget(box.key("data")) == (sorted([second, third["data"]["id"]]), 1)
    assert forget(box.store) == ([third["other"]["id"]], 0)
    assert [each["id"] for each in restic.snapshots()] == [foreign]
    assert "additional files" not in restic.check()


def test_a_version_1_repository_stays_one(make_box):
    repository = new_repository("directory")
    restic = Restic(repository, "0.14").init("--repository-version", "1")
    box = make_box(repository)
    box.new_claim("data")
    with box.files("data") as directory:
        (directory / "text").write_text("compressible " * 20_000)
    old, _ = back_up(box, dropped=1)
    backup = back_up(box, dropped=None)
    assert box.json("prune", "--forget", old, "--yes")["repackedPacks"] == 1
    assert sum(repository.files("data/").values()) > 260_000
    restic.check()
    assert_restores(box, *backup)
