"""Divides CONCURRENT_REQUESTS and RATE_LIMIT among the children, by what each can use."""

from collections.abc import Sequence

from crawlerproj.cluster.hand import Hand
from crawlerproj.core.bucket import TokenBucket
from crawlerproj.core.limits import Limits

_UNREADY = 0.01  # the weight of a child that has trips, but none that could start just now


class Totals:
    def __init__(self, limits: Limits) -> None:
        self._concurrency = limits.concurrency
        self._bucket = TokenBucket(limits.rate, limits.burst)

    def share_for(self, hand: Hand, hands: Sequence[Hand]) -> int:
        """Its fair part, as far as the others are known to have left that free."""
        working = [other for other in hands if other.size]
        wants = [other.open + other.ready for other in working]
        shares = dict(zip(working, apportion(self._concurrency, wants), strict=True))
        free = self._concurrency - sum(other.claim for other in hands if other is not hand)
        hand.share = max(min(shares.get(hand, 0), free), 0)
        hand.claim = max(hand.claim, hand.share)
        return hand.share

    def deal_ticks(self, hands: Sequence[Hand], now: float, until: float) -> None:
        """Runs the one token bucket ahead of time, and gives each of its ticks to one child."""
        bucket, working = self._bucket, [hand for hand in hands if hand.size]
        if not bucket.rate or not working:
            return
        weights = [hand.ready + _UNREADY * (1 + hand.open) for hand in working]
        whole = sum(weights)
        while (tick := max(bucket.ready_at, now)) <= until:
            bucket.take(tick)
            for hand, weight in zip(working, weights, strict=True):
                hand.credit += weight / whole
            winner = max(working, key=lambda hand: hand.credit)
            winner.credit -= 1
            winner.ticks.append(tick)


def apportion(total: int, wants: Sequence[int]) -> list[int]:
    """In proportion to the wants. If there is more than they ask for, the rest goes evenly."""
    wanted = sum(wants)
    exact = [
        want * total / wanted if wanted > total else want + (total - wanted) / len(wants)
        for want in wants
    ]
    shares = [int(part) for part in exact]
    by_remainder = sorted(range(len(wants)), key=lambda place: shares[place] - exact[place])
    for place in by_remainder[: total - sum(shares)]:
        shares[place] += 1
    return shares
