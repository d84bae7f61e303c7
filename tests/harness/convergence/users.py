"""Actions of a namespace's users: claims, snapshots, schedules and writes."""

import time

from .. import objects
from ..storage_node import CLAIM, CONTENT, PV, SNAPSHOT
from .checks import content_of
from .model import Schedule
from .observer import SCHEDULED
from .world import CLAIM_SIZE

# Each step of a clock costs every schedule a snapshot, and the API server some twenty writes.
MOST_SCHEDULES = 2


def make_claim(world, name, source=None, placed=None):
    """The class `orlop` waits for a node to be selected; the other two do not."""
    if world.is_busy(name):
        return
    storage_class = world.chance.choices(
        ["orlop", world.immediate_class, world.retaining_class], [5, 4, 1])[0]
    if lost := world.model.lost.get(name):
        storage_class = lost.owner.object["spec"]["storageClassName"]
    site = placed or world.chance.choice(world.sites)
    options = {"from_claim" if source[0] == CLAIM else "from_snapshot": source[1]} if source else {}
    asked_at = time.monotonic()
    made = world.api.create(objects.claim(
        name, storage_class, CLAIM_SIZE,
        node=site.name if placed or storage_class == "orlop" else None, **options))
    world.note(f"make {world.model.add_claim(made, asked_at, source)} of class {storage_class}"
               + (f" from {source[1]}" if source else ""))


def claim(world):
    make_claim(world, world.name("claim"))


def restore(world):
    make_claim(world, world.name("claim"), (SNAPSHOT, world.any_name(SNAPSHOT)))


def clone(world):
    make_claim(world, world.name("claim"), (CLAIM, world.any_name(CLAIM)))


def snapshot(world, snapshot_class=None):
    name, source = world.name("snapshot"), world.any_name(CLAIM)
    if world.is_busy(name) or world.is_busy(source):
        return
    write_to(world, world.model.named(CLAIM, source))
    asked_at = time.monotonic()
    made = world.api.create(objects.snapshot(name, source, snapshot_class))
    world.note(f"take {world.model.add(made, asked_at, source=(CLAIM, source))} of {source}"
               + (", which must fail" if snapshot_class else ""))


def failing_snapshot(world):
    snapshot(world, world.bad_class)


def is_settled(world, owner):
    """A claim that is deleted before the daemon has seen it get brought data leaves that data
    behind, as it should. The model could not tell what the next claim of that name is owed."""
    if not owner or world.is_busy(owner.name):
        return False
    if not owner.brought or owner.may_go:
        return True
    return owner.item and (owner.kind == SNAPSHOT
                           or owner.item.site.record(owner.item.id).get("ownerUid") == owner.uid)


def delete(world, owner):
    world.note(f"delete {owner}")
    owner.deleted_at = time.monotonic()
    world.api.request("DELETE", world.api.path(owner.kind, owner.name),
                      {"preconditions": {"uid": owner.uid}})


def delete_claim(world):
    owner = world.model.named(CLAIM, world.any_name(CLAIM))
    if is_settled(world, owner):
        delete(world, owner)
    elif owner and owner.name in world.model.lost and not world.is_busy(owner.name):
        delete(world, owner)
        world.wait("the waiting claim to go", lambda: owner.gone)


def delete_snapshot(world):
    if is_settled(world, owner := world.model.named(SNAPSHOT, world.any_name(SNAPSHOT))):
        delete(world, owner)


def delete_content(world):
    if is_settled(world, owner := world.model.named(SNAPSHOT, world.any_name(SNAPSHOT))):
        world.api.delete(CONTENT, content_of(owner.object))
        world.note(f"delete the content of {owner}")
        owner.deleted_at = time.monotonic()


def claims_in_use(world):
    return [each for each in world.model.living(CLAIM)
            if each.item and not each.may_go and is_settled(world, each)]


def scheduled_claims(world):
    return [each for each in claims_in_use(world) if each.schedule]


def retain(world):
    if claims := claims_in_use(world):
        owner = world.chance.choice(claims)
        world.note(f"set the PV of {owner} to Retain")
        world.api.patch(PV, owner.item.id, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
        owner.item.retained = True


def schedule(world):
    """Hourly, and half an hour from now: only a step of the clock makes a snapshot due."""
    claims = [each for each in claims_in_use(world) if not each.schedule]
    if claims and len(scheduled_claims(world)) < MOST_SCHEDULES:
        owner, keep = world.chance.choice(claims), world.chance.choice([1, 2, 2, 3, 3])
        owner.schedule = Schedule(keep, world.chance.choice([None, world.chance.randint(1, keep)]))
        owner.quiet_at = time.monotonic()
        world.note(f"give {owner} {owner.schedule}")
        settings = {"interval": "1h", "at": time.strftime("%H:%M", time.gmtime(time.time() + 1800)),
                    "keep": keep, "keep-min": owner.schedule.keep_min}
        world.api.patch(CLAIM, owner.name, {"metadata": {"annotations": {
            f"schedule.orlop/{key}": str(value) for key, value in settings.items() if value}}})


def is_quiet(world, owner):
    """Whether no copy of the claim is under way, so that each copy has one right content."""
    model, asked_at = world.model, time.monotonic()
    if any(each.source == (CLAIM, owner.name) and not each.arrived_at and not each.gone
           and each.object["spec"].get("volumeSnapshotClassName") != world.bad_class
           for each in model.owners.values()):
        return False
    if owner.schedule:
        if any(each["metadata"]["uid"] not in model.owners
               for each in world.api.list(SNAPSHOT, labelSelector=f"{SCHEDULED}={owner.uid}")):
            return False
        owner.quiet_at = asked_at
    return True


def write_to(world, owner):
    if owner in claims_in_use(world) and is_quiet(world, owner):
        content = world.new_content(owner.name)
        if owner.item.site.put(owner.item.id, content):
            world.note(f"write {content}")
            owner.item.content = content
            owner.history.append((time.monotonic(), content))


def write(world):
    write_to(world, world.model.named(CLAIM, world.any_name(CLAIM)))


def write_to_new_claims(world):
    """So that no two volumes have the same content for long."""
    for owner in world.model.living(CLAIM):
        if len(owner.history) == 1:
            write_to(world, owner)
