"""What must hold at every moment, and what must hold once the daemons have come to rest."""

from ..objects import name_of
from ..other_driver import CLAIM_FINALIZER
from ..storage_node import CLAIM, CONTENT, PV, SNAPSHOT, content_name, finalizers, store_of
from .model import RuleBroken
from .site import content_in


def own_pvs(api):
    return [each for each in api.list(PV)
            if each["spec"].get("claimRef", {}).get("namespace") == api.namespace]


def own_contents(api):
    return [each for each in api.list(CONTENT)
            if each["spec"]["volumeSnapshotRef"]["namespace"] == api.namespace]


def content_of(snapshot):
    return snapshot["spec"]["source"].get("volumeSnapshotContentName") or content_name(snapshot)


def require_data_kept(model, observer, whole=False):
    for item in model.items.values():
        if item.may_go or (found := item.read(whole)) == item.content:
            continue
        if item.orphan or not item.owner.scheduled_by or not observer.is_going(item.owner):
            raise RuleBroken(f"no rule lets {item} go: it had {item.content}, and is now {found}")


def second_volumes(model, sites):
    """Those that were provisioned for a claim whose data comes from elsewhere."""
    return {f"pvc-{claim.uid} for {claim}" for claim in model.living(CLAIM) for site in sites
            if claim.brought and site.data("volumes", f"pvc-{claim.uid}").exists()}


def require_true_copies(model):
    """Call it when the observer has caught up, and so knows every source."""
    for owner in model.owners.values():
        if owner.source and owner.history and owner.arrived_at > model.round_began:
            first, promised = owner.history[0][1], model.promised(owner)
            if first not in promised:
                raise RuleBroken(f"{owner} began with {first}, but {owner.source} had {promised}")


def assert_stores_agree(model, sites, pvs, contents, bad_class):
    handles = [each["status"]["snapshotHandle"] for each in contents
               if each["spec"].get("volumeSnapshotClassName") != bad_class]
    for site in sites:
        named = {name_of(pv) for pv in pvs if store_of(pv) == site.store}
        orphans = {item.id for item in model.items.values()
                   if item.orphan and item.site is site and item.folder == "volumes"}
        on_disk = set(site.on_disk("volumes"))
        assert named <= on_disk
        for unnamed in on_disk - named - orphans:
            assert content_in(site.data("volumes", unnamed)) in model.abandoned, unnamed
        assert site.on_disk("snapshots") == sorted(h for h in handles if h.endswith(site.store))
        assert site.on_disk("incoming") == site.on_disk("trash") == []


def assert_one_volume_a_claim(claims, pvs):
    bound = sorted((pv["spec"]["claimRef"]["name"], name_of(pv))
                   for pv in pvs if pv["status"]["phase"] == "Bound")
    assert bound == sorted((name_of(claim), claim["spec"]["volumeName"])
                           for claim in claims if claim["status"]["phase"] == "Bound")
    for pv in pvs:
        state = pv["status"]["phase"], pv["spec"]["persistentVolumeReclaimPolicy"]
        assert state[0] == "Bound" or state == ("Released", "Retain"), name_of(pv)


def assert_records_current(sites, pvs):
    """What adoption would go by, were the cluster lost now."""
    for pv in pvs:
        site, = (each for each in sites if each.store == store_of(pv))
        record = site.record(name_of(pv))
        assert record["pvUid"] == pv["metadata"]["uid"]
        assert record["ownerUid"] == pv["spec"]["claimRef"]["uid"]
        assert record.get("released", False) == (pv["status"]["phase"] == "Released"), record
        assert record.get("retained", False) == (
            pv["spec"]["persistentVolumeReclaimPolicy"] == "Retain"), record


def assert_nothing_stuck(claims, snapshots, contents, bad_class):
    assert set(map(name_of, contents)) <= set(map(content_of, snapshots))
    failing = {each["spec"]["source"]["persistentVolumeClaimName"] for each in snapshots
               if each["spec"].get("volumeSnapshotClassName") == bad_class}
    for claim in claims:
        name = name_of(claim)
        assert claim["status"]["phase"] == "Bound" or "dataSource" in claim["spec"], name
        assert name in failing or CLAIM_FINALIZER not in finalizers(claim), name
        assert name in failing or "deletionTimestamp" not in claim["metadata"], name
    for snapshot in snapshots:
        assert "deletionTimestamp" not in snapshot["metadata"], snapshot
        assert snapshot["status"]["readyToUse"] or snapshot["status"]["error"], snapshot


def assert_schedules_kept(model):
    for claim in model.living(CLAIM):
        if claim.schedule and not claim.going:
            series = [each for each in model.series(claim) if not each.gone]
            assert series, f"{claim} has no scheduled snapshot"
            assert sum(each.is_usable for each in series) <= claim.schedule.keep, str(claim)


def in_agreement(api, sites, model, bad_class):
    """For wait_for(). The observer must have caught up."""
    claims, snapshots = ([each.object for each in model.living(kind)] for kind in (CLAIM, SNAPSHOT))
    pvs, contents = [each for each in own_pvs(api) if "csi" in each["spec"]], own_contents(api)
    assert not model.lost
    assert_stores_agree(model, sites, pvs, contents, bad_class)
    assert_one_volume_a_claim(claims, pvs)
    assert_records_current(sites, pvs)
    assert_nothing_stuck(claims, snapshots, contents, bad_class)
    assert_schedules_kept(model)
    return True
