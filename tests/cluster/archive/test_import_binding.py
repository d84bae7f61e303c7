"""However an import or an adoption ends, its data goes to no claim but its own."""

import pytest

from harness import objects
from harness.archives import gnu_tar, is_real_write
from harness.storage_node import CLAIM, PV

pytestmark = pytest.mark.root


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "file").write_text("first")
    return tmp_path / "source"


def through(proxy, site, *args, **options):
    """Runs a command that must fail, and returns what it says."""
    result = site.orlop.cli("volume", *args, "--kubeconfig", proxy.kubeconfig(), check=False,
                            text=False, **options)
    assert result.returncode == 1
    return result.stderr.decode()


def pvs_of(api):
    return [objects.name_of(pv) for pv in api.list(PV)
            if pv["spec"].get("claimRef", {}).get("namespace") == api.namespace]


def content_of(site, claim):
    with site.files(site.volume_of(claim)) as files:
        return (files / "file").read_text()


def just_before_the_claim_is_made(proxy, action):
    def choose(request):
        if is_real_write(request, "POST", "persistentvolumeclaims"):
            proxy.heal()
            action()

    proxy.choose = choose


@pytest.mark.parametrize("source", ["folder", "file", "pipe"])
def test_the_loser_of_two_imports_of_one_name_leaves_nothing_for_a_claim(site, api, proxy, folder,
                                                                         tmp_path, source):
    archive = tmp_path / "first.tar"
    gnu_tar("-cf", archive, "-C", folder, ".")
    (tmp_path / "second").mkdir()
    (tmp_path / "second" / "file").write_text("second")
    just_before_the_claim_is_made(proxy, lambda: site.take_in(tmp_path / "second", "db"))
    said = through(proxy, site, "import", {"folder": folder, "file": archive, "pipe": "-"}[source],
                   f"{api.namespace}/db", "--size=1Mi", input=archive.read_bytes())
    winner = site.volume_of("db")
    assert pvs_of(api) == [winner] and content_of(site, "db") == "second"
    if source == "pipe":
        kept, = set(site.volumes()) - {winner}
        assert f"orlop volume adopt {kept} --claim" in said
        site.volume("adopt", kept, "--claim", f"{api.namespace}/other")
        assert content_of(site, "other") == "first"
    else:
        assert site.volumes() == [winner] and "nothing was imported" in said


def test_a_claim_that_was_made_during_the_copy_is_left_alone(site, api, proxy, folder):
    just_before_the_claim_is_made(
        proxy, lambda: api.create(objects.claim("db", from_snapshot="yesterday")))
    assert "somebody else" in through(proxy, site, "import", folder, f"{api.namespace}/db")
    assert "volumeName" not in api.get(CLAIM, "db")["spec"]
    assert pvs_of(api) == [] and site.volumes() == []


@pytest.mark.parametrize("resource, fault", [("persistentvolumeclaims", "500"),
                                             ("persistentvolumeclaims", "lost_reply_504"),
                                             ("persistentvolumes", "500")])
def test_a_failed_write_reserves_nothing_and_adopt_carries_on(site, api, proxy, folder, resource,
                                                              fault):
    proxy.choose = lambda request: fault if is_real_write(request, "POST", resource) else None
    said = through(proxy, site, "import", folder, f"{api.namespace}/db")
    volume, = site.volumes()
    assert pvs_of(api) == [] and f"`orlop volume adopt {volume}`" in said
    through(proxy, site, "adopt", volume, "--claim", f"{api.namespace}/other")
    assert pvs_of(api) == []
    site.volume("adopt", volume)
    assert content_of(site, "db") == "first"


def test_a_failed_adoption_leaves_a_retained_pv_released(site, api, proxy, folder):
    volume = site.take_in(folder, "db")["id"]
    api.patch(PV, volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    api.delete(CLAIM, "db")
    released = api.wait(PV, volume, "be released", lambda pv: pv["status"]["phase"] == "Released")
    proxy.choose = lambda request: (
        "500" if is_real_write(request, "POST", "persistentvolumeclaims") else None)
    through(proxy, site, "adopt", volume)
    assert api.get(PV, volume)["spec"]["claimRef"] == released["spec"]["claimRef"]
    site.volume("adopt", volume)
    assert content_of(site, "db") == "first"
