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


def outside_programs(variable, *names):
    """The directory that a variable names, or None if it is unset. It must hold these programs."""
    if not os.environ.get(variable):
        return None
    directory = Path(os.environ[variable]).resolve()
    for name in names:
        if not (directory / name).exists():
            raise FileNotFoundError(f"{variable} names {directory}, which has no {name}")
    return directory


def orlop_is_sanitized():
    program = orlop_binary().read_bytes()
    return b"__asan_init" in program or b"__tsan_init" in program


def _test_tool(name):
    path = CACHE / name
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist: run `tools/install-test-tools cluster`")
    return path


def kubernetes_binary(name):
    return _test_tool(f"kubernetes/bin/{name}")


def restic_binary(version):
    return _test_tool({"0.18": "restic/bin/restic", "0.14": "bookworm/restic"}[version])


def rest_server_binary():
    return _test_tool("trixie/restic-rest-server")


def minio_binary():
    return _test_tool("minio/bin/minio")


def kustomize_binary():
    return _test_tool("kustomize/bin/kustomize")
