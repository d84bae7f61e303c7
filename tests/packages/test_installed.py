"""Orlop as it is installed outside the checkout, against a real API server."""

import pytest

from harness.process import run


def test_from_the_tarball(package, tmp_path, start_node):
    run("tar", "-xf", package("*-x86_64.tar.gz"), "-C", tmp_path)
    node = start_node(tmp_path)
    assert [node.bound_claim("data")["metadata"]["name"]] == node.on_disk("volumes")


@pytest.mark.parametrize("storage_class", ["orlop", "orlop-image"])
def test_aarch64_provisions_and_snapshots(package, tmp_path, start_node, storage_class):
    run("tar", "-xf", package("*-aarch64.tar.gz"), "-C", tmp_path)
    node = start_node(tmp_path, wrapper=["qemu-aarch64"])

    def data_of(pv):
        data = node.orlop.state_dir / "volumes" / pv["spec"]["csi"]["volumeHandle"] / "data"
        return data / "file" if data.is_dir() else data

    source = data_of(node.bound_claim("data", storage_class=storage_class))
    if storage_class == "orlop":
        source.write_text("kept")
        if "version 7." in run("qemu-aarch64", "--version").stdout:
            pytest.skip("provisioned, but QEMU 7 lacks openat2, which a folder's snapshot takes")
    node.ready_snapshot("first", "data")
    restored = data_of(node.bound_claim("copy", storage_class=storage_class, from_snapshot="first"))
    assert restored != source and restored.read_bytes() == source.read_bytes()
