"""Actions that go wrong: kills, refused writes, a full disk, a wrong clock and a lost cluster."""

import time

from .. import objects
from ..api import ignoring
from ..clock import DAY, HOUR
from ..kubernetes_faults import CLAIM_STATUS, PV_STATUS, VOLUME_NAME
from ..storage_node import CLAIM, CONTENT, PV, SNAPSHOT
from . import checks, users
from .site import KIB, MIB

LOST_CLAIMS = "hostpath.csi.orlop/lost-claims"


def kill(world):
    site = world.chance.choice(world.sites)
    world.note(f"kill the daemon on {site.name}")
    world.disturb()
    site.orlop.kill()
    site.orlop.start()


def revoke_briefly(world):
    """The API server refuses the daemons' writes to volumes for a moment."""
    world.note("revoke the daemons' rights for a moment")
    subjects = world.api.get("ClusterRoleBinding", "orlop-hostpath")["subjects"]
    world.api.patch("ClusterRoleBinding", "orlop-hostpath", {"subjects": None})
    try:
        with ignoring(409):
            users.claim(world)
        time.sleep(0.1)
    finally:
        world.api.patch("ClusterRoleBinding", "orlop-hostpath", {"subjects": subjects})


def fail_writes(world):
    world.set_failing_writes(*world.chance.sample([VOLUME_NAME, CLAIM_STATUS, PV_STATUS],
                                                  world.chance.choice([1, 1, 2])))


def end_faults(world):
    world.end_faults()


def site_with_a_schedule(world):
    return world.chance.choice([each.item.site for each in users.scheduled_claims(world)]
                               or world.sites)


def fill_disk(world):
    """Either the disk lacks so little that pruning can make the room, or far more than any
    history holds. Then snapshots fall due."""
    site = site_with_a_schedule(world)
    if site.is_filled:
        return
    world.disturb()
    is_tight = world.chance.random() < 0.5
    if is_tight:
        world.note(f"leave little available on {site.name}")
        world.model.tight.add(site)
        site.fill(site.orlop.status()["space"]["availableBytes"] - 100 * KIB)
    else:
        left = world.chance.choice([0, 2 * MIB])
        world.note(f"leave {left} bytes free on {site.name}")
        site.fill(site.free_bytes() - left)
    step_clock(world, site, site.clock.ahead + HOUR)

    def has_more_to_spare(claim):
        series = [each for each in world.model.series(claim) if not each.going]
        return (series and not series[-1].is_usable
                and sum(each.is_usable for each in series) > claim.schedule.floor)

    if is_tight:  # a schedule waits two seconds before it prunes for space
        world.linger(lambda: not any(map(has_more_to_spare, users.scheduled_claims(world))), 3)


def step_clock(world, site, ahead):
    """Each scheduled claim gets new content first, and is then touched so that the daemon looks."""
    claims = [each for each in users.scheduled_claims(world) if each.item.site is site]
    before = {each: world.model.series(each)[-1:] for each in claims}
    for claim in claims:
        users.write_to(world, claim)
    world.note(f"put the clock of {site.name} {ahead // HOUR} hours ahead")
    site.clock.set_ahead(ahead)
    for claim in claims:
        world.api.patch(CLAIM, claim.name, {"metadata": {"annotations": {
            "test.orlop/nudge": objects.unique_name("at")}}})

    def is_taken(claim):
        newest = world.model.series(claim)[-1:]
        return newest != before[claim] and (newest[0].is_usable
                                            or newest[0].object["status"]["error"])

    world.linger(lambda: all(map(is_taken, claims)), 0.3)


def pass_hours(world):
    site = site_with_a_schedule(world)
    for _ in range(world.chance.randint(1, 3)):
        step_clock(world, site, site.clock.ahead + HOUR)


def jump_clock(world):
    """Within the time for which the API server's certificate is good."""
    step_clock(world, world.chance.choice(world.sites),
               world.chance.choice([-20 * HOUR, -3 * HOUR, 0, 2 * DAY, 200 * DAY]))


def stop_at_rest(world):
    """A retry may begin just as all seems to be at rest."""
    while True:
        for site in world.sites:
            site.orlop.kill()
        world.wait("the watches", world.observer.is_caught_up)
        try:
            return world.is_at_rest()
        except (AssertionError, LookupError):
            for site in world.sites:
                site.orlop.start()
            world.come_to_rest()


def lose_cluster(world):
    """As a database that was rolled back behind the daemons' backs. Call it between rounds."""
    api, model = world.api, world.model
    stop_at_rest(world)
    checks.require_true_copies(model)
    world.note("lose the cluster")
    model.lose_cluster(world.sites)
    for kind, found in ((SNAPSHOT, api.list(SNAPSHOT)), (CONTENT, checks.own_contents(api)),
                        (PV, checks.own_pvs(api)), (CLAIM, api.list(CLAIM))):
        for each in found:
            api.purge(kind, objects.name_of(each))
    for site in world.sites:
        site.orlop.start()

    # The manual says to wait for this before the workloads are applied.
    def has_listed_its_claims(site):
        listed = api.get("Node", site.name)["metadata"].get("annotations", {}).get(LOST_CLAIMS, "")
        assert set(listed.split(",")) - {""} == {
            f"{api.namespace}/{name}" for name, item in model.lost.items() if item.site is site}
        return True

    world.wait("the lost claims to be listed", lambda: all(map(has_listed_its_claims, world.sites)))
