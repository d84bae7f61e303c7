"""Which requests an ApiProxy spoils, and what a client may send in return."""

import collections
import random

from .api_proxy import CUT_REPLIES, LOST_REPLIES, RETRY_AFTER_SECONDS

# Besides its backoff, a reconnection or a change of some other object may repeat a request.
MOST_REPEATS_IN_A_SECOND = 8


def suits(fault, request):
    if fault in LOST_REPLIES:
        return request.is_write
    return not (fault in CUT_REPLIES and request.is_watch)


class Deck:
    """Deals the faults in a seeded order, with about `gap` sound requests between two of them.
    With `passes`, it stops once each has struck that often."""

    def __init__(self, proxy, faults, seed, gap, passes=None):
        self._proxy, self._faults, self._gap, self._passes = proxy, faults, gap, passes
        self._chance = random.Random(seed)
        self._cards = []
        self._skip = 0

    def __call__(self, request):
        self._skip -= 1
        if self._skip > 0:
            return None
        if not self._cards:
            struck = self._proxy.struck()
            self._cards = [fault for fault in self._faults
                           if self._passes is None or struck[fault] < self._passes]
            self._chance.shuffle(self._cards)
        fault = next((card for card in self._cards if suits(card, request)), None)
        if fault:
            self._cards.remove(fault)
            self._skip = self._chance.randint(1, 2 * self._gap)
        return fault


class EachStep:
    """Spoils the first write of each sort: its method, kind, subresource and the fields set."""

    def __init__(self, fault):
        self._fault = fault
        self._dealt = {}

    def __call__(self, request):
        if not request.is_write:
            return None
        sort = request.sort
        if sort in self._dealt and self._dealt[sort].struck:
            return None
        self._dealt[sort] = request
        return self._fault


def assert_no_tight_retries(requests):
    """No request is repeated in a rush, nor on its connection before Retry-After is over."""
    by_subject = collections.defaultdict(list)
    for request in list(requests):
        # Equal reviews and reads of a share come from different mounts.
        if request.is_write or request.is_watch or request.is_probe or "limit=" in request.target:
            by_subject[request.subject].append(request)
    for subject, repeats in by_subject.items():
        for first, last in zip(repeats, repeats[MOST_REPEATS_IN_A_SECOND:]):
            assert last.arrived - first.arrived >= 1, f"repeated in a rush: {subject}"
        for refused, retry in zip(repeats, repeats[1:]):
            if refused.fault == "429" and (refused.connection == retry.connection
                                           or retry.is_probe):
                # The client's timers have a coarser clock.
                assert retry.arrived - refused.struck > 0.9 * RETRY_AFTER_SECONDS, (
                    f"Retry-After is ignored: {subject}")
