"""The ciphers and hashes of the aarch64 build, whose instructions no other tier runs."""

import json
import platform
import random

import pytest

from harness import packages
from harness.backup_targets import new_repository
from harness.paths import ROOT
from harness.process import run
from harness.restic import Restic

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs the cross compiler")

QEMU = ["qemu-aarch64", "-cpu", "cortex-a53"]
HWCAP_AES, HWCAP_SHA2 = 1 << 3, 1 << 6


def test_the_instructions_agree_with_the_portable_code_and_with_x86_64():
    native, cross = (f"build/{flavour}/compare-crypto" for flavour in ("static", "aarch64"))
    packages.make("-f", "Makefile", "-f", "tests/packages/compare_crypto.mk", native, cross)
    results = json.loads(run(ROOT / native).stdout)["results"]
    for hidden in (0, HWCAP_AES, HWCAP_SHA2, HWCAP_AES | HWCAP_SHA2):
        assert json.loads(run(*QEMU, ROOT / cross, str(hidden)).stdout) == {
            "aes": not hidden & HWCAP_AES, "sha256": not hidden & HWCAP_SHA2,
            "differences": 0, "results": results}


def test_it_checks_a_repository_that_restic_made(tmp_path):
    packages.make("build/aarch64/orlop")
    files = tmp_path / "files"
    files.mkdir()
    (files / "noise").write_bytes(random.Random(1).randbytes(2_000_001))
    (files / "text").write_text("compressible\n" * 10_000)
    (tmp_path / "config.yaml").write_text(f"stateDir: {tmp_path / 'no-store'}\n")
    repository = new_repository("directory")
    Restic(repository).init().backup(files)

    def check():
        result = run(*QEMU, ROOT / "build/aarch64/orlop", "backup", "check", "--read", "100%",
                     "--json", "--config", tmp_path / "config.yaml",
                     "--socket", tmp_path / "no-daemon", *repository.flags(), check=False)
        assert result.stdout, result.stderr
        return result.returncode, json.loads(result.stdout)

    packs = repository.files("data/")
    status, report = check()
    assert (status, report["backups"], report["damagedFiles"]) == (0, 1, [])
    assert report["readBytes"] == sum(packs.values())

    largest = max(packs, key=packs.get)
    damaged = bytearray(repository.read(largest))
    damaged[1000] ^= 1
    repository.write(largest, damaged)
    status, report = check()
    assert (status, report["damagedFiles"]) == (1, [largest])
