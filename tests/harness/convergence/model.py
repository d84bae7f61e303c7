"""What was promised, and what each action may erase. It follows the manual, not the code:

- A volume may go once its claim is deleted, if its policy is Delete.
- A snapshot may go once it or its content is deleted.
- A schedule may prune a snapshot that has `keep` newer ones, whatever their dates. If that can
  make the room that it lacks, `keep-min` newer ones are enough.
- Losing the cluster erases nothing.
- A claim starts with its source's content, its import's, its lost volume's, or else empty.
"""

import math
import time
from dataclasses import dataclass, field

from ..storage_node import CLAIM, SNAPSHOT
from .site import EMPTY, Content, Site, content_in

FOLDERS = {CLAIM: "volumes", SNAPSHOT: "snapshots"}


class RuleBroken(Exception):
    """Unlike a failed assertion it ends a wait_for(), since waiting cannot mend it."""


@dataclass(eq=False)
class Item:
    """A volume or a snapshot in a store."""
    folder: str
    id: str
    site: Site
    content: Content
    first_name: str = ""  # adoption gives a snapshot this again, with a suffix if it is taken
    owner: "Owner" = None  # the last that had it
    retained: bool = False
    orphan: bool = False
    given_up: bool = False  # by the administrator, at the end

    @property
    def may_go(self):
        return self.given_up or not (self.orphan or self.retained) and self.owner.may_go

    def read(self, whole=True):
        return content_in(self.site.data(self.folder, self.id), whole)

    def __str__(self):
        return f"{self.folder}/{self.id} of {self.owner}"


@dataclass
class Schedule:
    keep: int
    keep_min: int = None

    @property
    def floor(self):
        return self.keep_min or math.ceil(self.keep / 2)


@dataclass(eq=False)
class Owner:
    """One claim or VolumeSnapshot. Its name may serve others before and after it."""
    object: dict  # as last seen
    asked_at: float
    given: set = field(default_factory=set)  # what it may start with, unless it has a source
    source: tuple = None  # kind and name
    brought: bool = False  # its data is adopted, imported or migrated
    item: Item = None
    arrived_at: float = None  # when it was seen to be bound or ready
    history: list = field(default_factory=list)  # (since when, content)
    deleted_at: float = None  # by the test
    pruned: bool = False
    going: bool = False
    gone: bool = False
    schedule: Schedule = None  # of a claim
    quiet_at: float = 0  # when a claim last had no unseen scheduled snapshot
    scheduled_by: "Owner" = None  # of a snapshot

    def __post_init__(self):
        self.kind = self.object["kind"]
        self.name, self.uid = self.object["metadata"]["name"], self.object["metadata"]["uid"]

    @property
    def may_go(self):
        return self.deleted_at is not None or self.pruned

    @property
    def is_usable(self):
        status = self.object.get("status", {})
        return status.get("phase") == "Bound" or status.get("readyToUse", False)

    def __str__(self):
        return f"{self.kind} {self.name} ({self.uid[:8]})"


class Model:
    """The test's actions race with the daemons, whose caches lag. So within a round, whatever bore
    a name or was ready at any time in that round counts. Between rounds all is at rest."""

    def __init__(self):
        self.owners = {}  # by UID, oldest first
        self.items = {}  # by id
        self.lost = {}  # a claim's name: the volume that a claim of that name must get
        self.imports = {}  # a claim's name: the contents that commands have brought for it
        self.abandoned = set()  # contents of which an interrupted command may have left a copy
        self.tight = set()  # the sites where pruning could have made room in this round
        self.round_began = time.monotonic()

    def add(self, obj, asked_at, **fields):
        owner = Owner(obj, asked_at, **fields)
        self.owners[owner.uid] = owner
        return owner

    def add_claim(self, obj, asked_at, source=None):
        if volume := self.lost.get(obj["metadata"]["name"]):
            return self.add(obj, asked_at, given={volume.content}, brought=True)
        return self.add(obj, asked_at, given=set() if source else {EMPTY}, source=source)

    def living(self, kind):
        return [each for each in self.owners.values() if each.kind == kind and not each.gone]

    def named(self, kind, name):
        return next((each for each in reversed(self.living(kind)) if each.name == name), None)

    def promised(self, owner, visited=()):
        """The contents that an owner may start with."""
        found = set(owner.given)
        for source in self.owners.values():
            if (source.kind, source.name) != owner.source or source in visited:
                continue
            if not source.history:
                found |= self.promised(source, (*visited, source))
            ends = [since for since, _ in source.history[1:]] + [math.inf]
            found |= {content for (since, content), end in zip(source.history, ends)
                      if end > owner.asked_at and since <= (owner.arrived_at or math.inf)}
        return found

    def series(self, claim):
        """A claim's scheduled snapshots, in the order in which the API server saw them made."""
        return [each for each in self.owners.values() if each.scheduled_by is claim]

    def judge_pruning(self, snapshot):
        """Call it when a snapshot begins to go that the test did not delete."""
        claim = snapshot.scheduled_by
        if not claim:
            raise RuleBroken(f"{snapshot} went, and nobody had deleted it")
        series = self.series(claim)
        newer = sum(
            each.is_usable and not each.going
            or each.arrived_at is not None and (each.deleted_at or 0) > self.round_began
            for each in series[series.index(snapshot) + 1:])
        for_space = claim.item.site in self.tight
        least = claim.schedule.floor if for_space else claim.schedule.keep
        if snapshot.arrived_at and newer < least:
            raise RuleBroken(
                f"{snapshot} was pruned with {newer} newer ones ready, under {claim.schedule}; "
                f"pruning {'could' if for_space else 'could not'} have made room")
        snapshot.pruned = True

    def begin_round(self):
        self.round_began = time.monotonic()
        self.tight.clear()
        self.imports.clear()
        self.owners = {uid: each for uid, each in self.owners.items() if not each.gone}
        for owner in self.owners.values():
            owner.asked_at = owner.quiet_at = self.round_began

    def lose_cluster(self, sites):
        """Call it at rest. All that is on disk must now stay, even if it was about to go."""
        self.lost = {claim.name: claim.item for claim in self.living(CLAIM) if claim.item}
        known, self.items, self.owners = self.items, {}, {}
        for site in sites:
            for folder in FOLDERS.values():
                for item_id in site.on_disk(folder):
                    item = self.items[item_id] = known.get(item_id) or Item(
                        folder, item_id, site, content_in(site.data(folder, item_id)))
                    item.orphan = True
