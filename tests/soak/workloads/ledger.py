"""A workload whose files show whether a copy of them was taken at one instant.

    ledger.py write FOLDER
    ledger.py check FOLDER...

Step n commits a SQLite transaction and then records n in a chain of files, each flushed before the
next is touched. At any instant, and after any power cut, the chain therefore reads n, ..., n,
n-1, ..., n-1. `check` prints one JSON object for each folder.
"""

import json
import mmap
import os
import random
import sqlite3
import sys

ACCOUNTS = 200
BALANCE = 1000
SHELVES = 8
FILLERS = 12
WIDTH = 12
CHAIN = ["shelf-0/written", "shelf-7/mapped", "replaced", "shelf-3/written"]
# Mapped and never flushed: it changes while its timestamps stand still.
UNFLUSHED = "shelf-5/unflushed"


def stamp(step):
    return b"%0*d" % (WIDTH, step)


def flush_folder(path):
    fd = os.open(path, os.O_RDONLY)
    os.fsync(fd)
    os.close(fd)


def put(path, content):
    with open(path, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def mapping_of(path):
    """A mapping with no descriptor, so that only the process's memory map shows it."""
    with open(path, "r+b") as file:
        mapping = mmap.mmap(file.fileno(), WIDTH)
    for fd in os.listdir("/proc/self/fd"):
        if os.path.realpath(f"/proc/self/fd/{fd}") == os.path.realpath(path):
            os.close(int(fd))
    return mapping


def set_up():
    for shelf in range(SHELVES):
        os.mkdir(f"shelf-{shelf}")
        for filler in range(FILLERS):
            put(f"shelf-{shelf}/filler-{filler}", bytes([shelf + 1]) * 16384)
    for path in (*CHAIN, UNFLUSHED):
        put(path, stamp(0))
    os.mkdir("shelf-0/box")
    put("shelf-0/box/content", b"boxed")
    put("shelf-0/token", b"token")
    database = sqlite3.connect("bank.db", isolation_level=None)
    database.executescript("""
        PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA wal_autocheckpoint=40;
        BEGIN;
        CREATE TABLE account(id INTEGER PRIMARY KEY, balance, note);
        CREATE INDEX by_note ON account(note);
        CREATE TABLE progress(step);
        INSERT INTO progress VALUES (0);""")
    database.executemany("INSERT INTO account VALUES (?, ?, randomblob(300))",
                         [(account, BALANCE) for account in range(ACCOUNTS)])
    database.execute("COMMIT")
    os.sync()
    return database


def write():
    database = set_up()
    chance = random.Random(1)
    first, last = (os.open(path, os.O_WRONLY | os.O_DSYNC) for path in (CHAIN[0], CHAIN[3]))
    mapped, unflushed = mapping_of(CHAIN[1]), mapping_of(UNFLUSHED)
    for step in range(1, 10 ** 9):
        database.execute("BEGIN")
        for change in (-step, step):
            database.execute(
                "UPDATE account SET balance = balance + ?, note = randomblob(300) WHERE id = ?",
                (change, chance.randrange(ACCOUNTS)))
        database.execute("UPDATE progress SET step = ?", (step,))
        database.execute("COMMIT")

        os.pwrite(first, stamp(step), 0)
        mapped[:] = stamp(step)
        mapped.flush()
        put("replaced.new", stamp(step))
        os.rename("replaced.new", "replaced")
        flush_folder(".")
        os.pwrite(last, stamp(step), 0)
        unflushed[:] = stamp(step)

        old, new = (f"shelf-{number % SHELVES}" for number in (step - 1, step))
        os.rename(f"{old}/token", f"{new}/token")
        os.rename(f"{old}/box", f"{new}/box")
        os.mkdir(f"{new}/scratch")
        open(f"{new}/scratch/file", "w").close()
        if step > 1:
            os.unlink(f"{old}/scratch/file")
            os.rmdir(f"{old}/scratch")


def number_in(path):
    with open(path, "rb") as file:
        return int(file.read())


def examine():
    database = sqlite3.connect("bank.db")
    verdict = database.execute("PRAGMA integrity_check").fetchall()
    assert verdict == [("ok",)], f"integrity_check: {verdict[:3]}"
    total, = database.execute("SELECT sum(balance) FROM account").fetchone()
    assert total == ACCOUNTS * BALANCE, f"the balances add up to {total}"
    step, = database.execute("SELECT step FROM progress").fetchone()
    database.close()

    chain = [step, *map(number_in, CHAIN)]
    assert chain == sorted(chain, reverse=True) and step - chain[-1] <= 1, f"the chain is {chain}"
    for name in ("token", "box/content"):
        found = [shelf for shelf in range(SHELVES) if os.path.exists(f"shelf-{shelf}/{name}")]
        assert len(found) == 1, f"{name} is on the shelves {found}"
    for shelf in range(SHELVES):
        for filler in range(FILLERS):
            with open(f"shelf-{shelf}/filler-{filler}", "rb") as file:
                assert file.read() == bytes([shelf + 1]) * 16384, f"{file.name} has changed"
    return {"step": step, "unflushed_lag": step - number_in(UNFLUSHED)}


def main(command, *folders):
    if command == "write":
        os.chdir(*folders)
        write()
    for folder in folders:
        try:
            os.chdir(folder)
            print(json.dumps(examine()))
        except (AssertionError, OSError, ValueError, sqlite3.Error) as error:
            print(json.dumps({"fault": f"{type(error).__name__}: {error}"}))


if __name__ == "__main__":
    main(*sys.argv[1:])
