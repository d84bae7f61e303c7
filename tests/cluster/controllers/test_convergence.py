"""Random actions and faults must erase nothing unless a rule allows it, give every claim the
content that it was promised, and end with the disk and the objects in agreement.

harness/convergence/model.py has the rules. SEEDS=N runs N seeds, from FIRST_SEED on. A seed fixes
the order of the actions; what each one meets depends on timing.
"""

import contextlib
import os
import random
import time

import pytest

from harness.api import ignoring
from harness.convergence import administrator, faults, users
from harness.convergence.site import Site, small_disk
from harness.convergence.world import World
from harness.storage_node import CLAIM, SNAPSHOT

FIRST_SEED = int(os.environ.get("FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", 3)))
ROUNDS, ROUND_ACTIONS = 3, int(os.environ.get("ROUND_ACTIONS", 46))
# So that even the first round has something to lose.
SET_UP = [users.claim] * 7 + [users.snapshot] * 4 + [users.schedule]
WEIGHTS = {
    users.claim: 7, users.snapshot: 7, users.restore: 2, users.clone: 1, users.failing_snapshot: 1,
    users.delete_claim: 3, users.delete_snapshot: 4, users.delete_content: 1, users.write: 1,
    users.retain: 0.5, users.schedule: 2,
    administrator.import_folder: 1, administrator.migrate: 0.5, administrator.adopt: 1,
    administrator.start_empty: 1, administrator.adopt_under_new_name: 0.5,
    faults.kill: 2, faults.revoke_briefly: 0.5, faults.fail_writes: 0.7, faults.fill_disk: 1,
    faults.end_faults: 3, faults.pass_hours: 1.5, faults.jump_clock: 1,
}


@pytest.fixture
def world(seed, api, make_worker, make_class, cleanup, diagnostics, tmp_path):
    disks = [cleanup.enter_context(small_disk()) for _ in range(1 + seed % 2)]
    sites = [Site(api, make_worker, disk, tmp_path / f"clock-{number}")
             for number, disk in enumerate(disks)]
    made = cleanup.enter_context(contextlib.closing(World(seed, api, sites, make_class, tmp_path)))
    diagnostics.append((f"actions of seed {seed}", lambda: "\n".join(made.journal)))
    return made


def play_round(world, plan, actions):
    for action in actions:
        # Dice of its own, so that what it meets does not change the actions after it.
        world.chance = random.Random(plan.random())
        with ignoring(404, 409):
            action(world)
        time.sleep(plan.choice([0, 0, 0, 0.01, 0.01, 0.1]))
        world.look()
        users.write_to_new_claims(world)
    world.note("end the round")
    world.end_faults()
    administrator.finish(world)
    world.come_to_rest()
    users.write_to_new_claims(world)


def delete_everything(world):
    administrator.give_up_what_is_kept(world)
    everything = world.model.living(CLAIM) + world.model.living(SNAPSHOT)
    world.chance.shuffle(everything)
    for owner in everything:
        with ignoring(404, 409):
            users.delete(world, owner)
    faults.kill(world)

    def all_is_gone():
        # A schedule replaces a snapshot that goes before its claim does.
        for snapshot in world.model.living(SNAPSHOT):
            if not snapshot.may_go:
                users.delete(world, snapshot)
        return world.is_at_rest() and not world.api.list(CLAIM) and not world.api.list(SNAPSHOT)

    world.wait("everything to go", all_is_gone)
    for site in world.sites:
        site.wait_store_empty()


@pytest.mark.parametrize("seed", SEEDS)
def test_any_sequence_keeps_the_data_and_converges(world, seed):
    plan = random.Random(seed)
    losses = plan.choice([{0, 1}, {0}, {0}, {0, 2}, {1}, {2}])
    play_round(world, plan, SET_UP)
    for number in range(ROUNDS):
        actions = plan.choices(list(WEIGHTS), WEIGHTS.values(), k=ROUND_ACTIONS)
        if number in losses:
            faults.lose_cluster(world)
            actions.insert(0, administrator.recover)
        play_round(world, plan, actions)
    delete_everything(world)
