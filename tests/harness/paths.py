"""Where the programs under test and their peers are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("ORLOP_CACHE") or ROOT / "build/cache").resolve()


def orlop_binary():
    path = Path(os.environ.get("ORLOP") or ROOT / "build/orlop").resolve()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist: run `make`, or set ORLOP")
    return path


def mbedtls_binary():
    path = Path(os.environ.get("ORLOP_MBEDTLS") or ROOT / "build/orlop-mbedtls").resolve()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist: run `make TLS=mbedtls`")
    return path


def orlop_is_sanitized():
    program = orlop_binary().read_bytes()
    return b"__asan_init" in program or b"__tsan_init" in program


def kubernetes_binary(name):
    path = CACHE / "kubernetes/bin" / name
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist: run `tools/install-test-tools cluster`")
    return path
