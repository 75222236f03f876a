"""Completes a trace: what the steps that were run kept, the steps that were skipped would have kept too.

A site whose tensors pile up gets one block for the skipped steps, which lives as long as the real ones do. A site whose
tensor is replaced by a larger one in each step, such as a cache of keys and values, has its next tensors enlarged.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise

from memlint.probe import trace as events
from memlint.probe.trace import IRREGULAR, Site
from memlint.runtime.allocator import EMPTY_CACHE, Settings, rounded
from memlint.runtime.history import Block, History, Moment, Stretch
from memlint.runtime.rates import Change, Rate, rate_of
from memlint.runtime.traces import Pass, Trace

_FOR_EACH_WEIGHT = {"gradients": 1, "optimizer": 2}
_ENDLESS = 10**15
"""Steps, enough to reach any bound."""
_RISES_OF_A_TRICKLE = 6


@dataclass(frozen=True)
class Growth:
    during: Pass
    per_step: int
    site: Site
    """The one that grows most."""
    step: int
    top: int
    """The peak of that step."""
    carried: int
    """What the skipped steps add, as far as their number is known."""
    is_endless: bool
    is_certain: bool
    is_bounded: bool
    is_a_pile: bool
    """More and more tensors are kept, as opposed to one that gets larger."""
    tensor_size: int


@dataclass(frozen=True)
class Projection:
    cards: dict[int, History]
    growths: list[Growth]


def project(trace: Trace, *, with_uncertain: bool = True, with_skipped: bool = True) -> Projection:
    projector = _Projector(trace, with_uncertain, with_skipped)
    for event in trace.events:
        projector.take(event)
    return Projection(dict(projector.cards), projector.growths)


@dataclass
class _Step:
    """What it did, by site."""

    counts: Counter[int] = field(default_factory=Counter)
    sizes: Counter[int] = field(default_factory=Counter)
    largest: dict[int, int] = field(default_factory=dict)
    periods: tuple[int, ...] = ()
    index: int = 0
    follows: bool = True
    top: int = 0

    def absorb(self, inner: _Step) -> None:
        self.counts.update(inner.counts)
        self.sizes.update(inner.sizes)
        self.top = max(self.top, inner.top)
        for site, size in inner.largest.items():
            self.largest[site] = max(size, self.largest.get(site, 0))


@dataclass(eq=False)
class _Open:
    """A pass that is under way."""

    during: Pass | None
    step: _Step = field(default_factory=_Step)
    steps: list[_Step] = field(default_factory=list)
    emptied: dict[int, int] = field(default_factory=dict)
    """Sites that the loop itself has cleared, and so will clear again, each with the number of steps before that."""
    changed_at: int = -1
    """The step after which the loop has gone on in another way."""


@dataclass
class _Pile:
    """Stands for the tensors of skipped steps."""

    number: int
    block: Block
    count: int
    floor: int
    """It is freed when the site's real tensors are down to this number."""
    owner: _Open
    steps: int
    made_after: int


@dataclass
class _Enlargement:
    extra: int
    rise: int
    floor: int
    """Smaller tensors of this site are not the one that grows."""
    ceiling: int | None
    """A first tensor beyond this shows that the size follows the step's number, and needs no help."""
    owner: _Open


class _Projector:
    def __init__(self, trace: Trace, with_uncertain: bool, with_skipped: bool) -> None:
        self.growths: list[Growth] = []
        self._trace, self._with_uncertain, self._with_skipped = trace, with_uncertain, with_skipped
        given = trace.all(events.AllocatorSettings)
        settings = Settings.parse(given[-1].options, given[-1].fraction) if given else Settings()
        self.cards: defaultdict[int, History] = defaultdict(lambda: History(settings=settings))
        bounds = trace.bounds()
        self._caps: Counter[int] = Counter()
        for bound in {each.holder or each.sites[0][0]: each for each in bounds if each.sites}.values():
            self._caps.update(dict(bound.sites) if bound.items else {})
        self._caches = {site for each in bounds if each.items is None for site, _ in each.sites}
        self._stack = [_Open(None)]
        self._live: dict[int, tuple[int, int, int, Block]] = {}
        """By the trace's number: the card, the number there, the site and the block."""
        self._latest: dict[int, tuple[int, Block, int]] = {}
        """By site: the card, the latest block, and its size before any enlargement."""
        self._counts: Counter[int] = Counter()
        self._sizes: Counter[int] = Counter()
        self._total = 0
        self._piles: dict[int, list[_Pile]] = {}
        self._enlarged: dict[int, _Enlargement] = {}
        self._moment = Moment(stretch=Stretch())
        self._is_guessing = False
        """The rest of this step is left out, as the real run may never take its branch."""

    def take(self, event: events.Event) -> None:
        match event:
            case events.Allocated() if not self._is_guessing:
                self._allocate(event)
            case events.Forced():
                self._is_guessing |= event.is_a_guess and not self._with_uncertain
            case events.Freed() if event.block in self._live:
                self._free(*self._live.pop(event.block))
            case events.Labelled() if event.block in self._live:
                block = self._live[event.block][3]
                block.role, block.layer = event.role, event.layer
            case events.Started():
                self.cards.clear()
            case events.CacheEmptied():
                for history in self.cards.values():
                    history.events.append(EMPTY_CACHE)
            case events.Input():
                self._moment = self._moment._replace(shape=event.shape)
            case events.Backward() if self._moment.stretch is not None:
                self._moment.stretch.trains = True
            case events.LoaderUsed():
                self._moment = self._moment._replace(loader=event)
            case events.LoopBegan():
                self._stack.append(_Open(self._trace.passes[event.number]))
                self._enter_innermost()
            case events.Stepped() | events.Skipped() | events.LoopEnded() | events.WentPast():
                current = next(
                    (each for each in self._stack if each.during and each.during.number == event.number), None
                )
                if current is not None:
                    self._follow_loop(current, event)

    def _follow_loop(
        self, current: _Open, event: events.Stepped | events.Skipped | events.LoopEnded | events.WentPast
    ) -> None:
        if isinstance(event, events.WentPast):  # what that branch has cleared, as after a warm-up, piles up again
            turn = len(current.steps) - 2
            if not current.steps[turn].periods:
                current.emptied = {site: step for site, step in current.emptied.items() if step != turn}
                current.changed_at = current.steps[turn].index
            return
        if isinstance(event, events.Skipped):
            self._skip(current, event)
            return
        step, current.step, self._is_guessing = current.step, _Step(top=self._total), False
        self._stack[self._stack.index(current) - 1].step.absorb(step)
        if isinstance(event, events.Stepped):
            for history in self.cards.values() if event.repeats else ():
                history.step_ends.append(len(history.events))
            step.periods, step.index = event.periods, event.index
            step.follows = not current.steps or current.steps[-1].index == step.index - 1
            current.steps.append(step)
            self._review(current, step)
            return
        if current.during is not None and current.during.repeats and not current.during.skips:
            self._skip(current, events.Skipped(event.number, 0))
        self._stack.remove(current)
        self._enter_innermost()
        for site, each in list(self._enlarged.items()):
            if each.owner is current and not (self._counts[site] and self._trace.sites[site].operation == "cat"):
                del self._enlarged[site]

    def _enter_innermost(self) -> None:
        repeating = [each.during for each in self._stack if each.during and each.during.repeats]
        if (during := repeating[-1] if repeating else None) is not self._moment.during:
            self._moment = self._moment._replace(during=during, stretch=Stretch())

    def _allocate(self, event: events.Allocated) -> None:
        site, size, step = self._trace.sites[event.site], event.size, self._stack[-1].step
        if (enlarged := self._enlarged.get(event.site)) is not None and size >= enlarged.floor:
            if enlarged.ceiling is not None and size > enlarged.ceiling:
                del self._enlarged[event.site]
            else:
                size = min(size + enlarged.extra, max(size, self._caps.get(event.site, _ENDLESS)))
        block = Block(size, event.role, site.layer, site.line, event.stream)
        self._live[event.block] = event.card, self._add(event.card, event.site, block, 1, step), event.site, block
        self._counts[event.site] += 1
        if size >= step.largest.get(event.site, 0):
            step.largest[event.site], self._latest[event.site] = size, (event.card, block, event.size)

    def _add(self, card: int, site: int, block: Block, count: int, step: _Step) -> int:
        history = self.cards[card]
        if not history.moments or history.moments[-1][1] is not self._moment:
            history.moments.append((len(history.events), self._moment))
        self._account(site, count, rounded(block.size), step)
        step.top = max(step.top, self._total)
        return history.allocate(block)

    def _account(self, site: int, count: int, size: int, step: _Step) -> None:
        step.counts[site] += count
        step.sizes[site] += size
        self._sizes[site] += size
        self._total += size

    def _free(self, card: int, number: int, site: int, block: Block) -> None:
        step = self._stack[-1].step
        self.cards[card].events.append(-number)
        self._account(site, -1, -rounded(block.size), step)
        self._counts[site] -= 1
        piles = self._piles.get(site)
        while piles and self._counts[site] <= piles[-1].floor:
            pile = piles.pop()
            self.cards[card].events.append(-pile.number)
            self._account(site, -pile.count, -rounded(pile.block.size), step)
            if pile.owner in self._stack:
                pile.owner.emptied.setdefault(site, len(pile.owner.steps))
                self._shrink_to_its_period(pile)
        if not self._counts[site] and site in self._enlarged and self._enlarged[site].owner not in self._stack:
            del self._enlarged[site]

    @staticmethod
    def _shrink_to_its_period(pile: _Pile) -> None:
        """If the very next step was made to take a periodic branch that clears it, it never got so large."""
        told = pile.owner.during.steps[pile.made_after : pile.made_after + 1] if pile.owner.during else []
        if len(pile.owner.steps) == pile.made_after and told and (period := max(told[0].periods, default=0)):
            pile.block.size = pile.block.size * min(period, pile.steps) // pile.steps

    def _keep_to_caps(self, current: _Open) -> None:
        """In the real run, what later steps add to a full holder takes the place of what skipped steps added."""
        outer_step = self._stack[self._stack.index(current) - 1].step
        for site in self._caps.keys() & self._piles.keys():
            piles, card = self._piles[site], self._latest[site][0]
            if piles and (excess := self._sizes[site] - self._caps[site]) > self._latest[site][2]:
                pile = piles[-1]
                self.cards[card].events.append(-pile.number)
                self._account(site, 0, -rounded(pile.block.size), outer_step)
                pile.block = replace(pile.block, size=max(1, pile.block.size - excess))
                pile.number = self._add(card, site, pile.block, 0, outer_step)

    def _review(self, current: _Open, step: _Step) -> None:
        self._keep_to_caps(current)
        for site, enlarged in list(self._enlarged.items()):
            if site in step.largest:
                enlarged.ceiling = None
                if step.largest[site] < enlarged.floor:  # it has started over
                    del self._enlarged[site]
                    if enlarged.owner in self._stack or len(current.steps) > 2:  # or else a new pass has begun anew
                        current.emptied.setdefault(site, len(current.steps) - 1)

    def _skip(self, current: _Open, skip: events.Skipped) -> None:
        during, steps = current.during, current.steps[1:]
        if during is None or len(steps) < 2:
            return
        steady, widening = self._piling(current, steps), self._widening(current, steps)
        piling = self._trickling(current, steps) | steady
        kept = {site: float(rate) for site, (rate, _) in widening.items() if self._counts[site]}
        kept |= {site: rate.per_step for site, rate in piling.items()}
        count = _ENDLESS if skip.count is None else skip.count
        # Activations that widen while nothing is kept follow an input, which the script may crop unseen.
        is_widening_certain = sum(rate for rate, _ in widening.values()) <= 8 * sum(kept.values())
        carried, is_endless, is_certain = 0, False, skip.is_certain
        for site in dict.fromkeys([*piling, *widening]):
            if skip.count is None and site not in self._caps:
                is_endless = True
                continue
            is_sure = (site in steady or (is_widening_certain and site not in piling)) and not (
                site in self._caches and not any(each.drew_batch for each in during.steps)
            )
            is_certain &= is_sure
            if self._with_skipped and (self._with_uncertain or (is_sure and skip.is_certain)):
                if site in piling:
                    carried += self._pile_up(current, site, count, piling)
                else:
                    carried += self._enlarge(current, site, count, *widening[site])
        rates = kept or {site: rate for site, (rate, _) in widening.items()}
        if rates and (skip.count is not None or is_endless or carried):
            unbounded = {site: rate for site, rate in rates.items() if site not in self._caps}
            rates = unbounded if is_endless and unbounded else rates
            per_step = round(
                sum(rate * max(1, self._counts[site] * (site not in piling)) for site, rate in rates.items())
            )
            site, last = max(rates, key=lambda each: rates[each]), steps[-1]
            self.growths.append(
                Growth(
                    during,
                    per_step,
                    self._trace.sites[site],
                    last.index,
                    last.top,
                    carried,
                    is_endless,
                    is_certain,
                    site in self._caps,
                    site in piling,
                    self._latest[site][2],
                )
            )

    def _piling(self, current: _Open, steps: list[_Step]) -> dict[int, Rate]:
        found, since = {}, [each for each in steps if each.index > current.changed_at]
        since = since if len(since) >= _RISES_OF_A_TRICKLE else []
        for site in {
            site for each in steps for site, count in each.counts.items() if count > 0
        } - current.emptied.keys():
            rate = rate_of(_changes(site, since or steps))
            counts = [each.counts[site] for each in since or steps if IRREGULAR not in each.periods]
            if rate.over(_ENDLESS) > 0 and self._counts[site] and min(counts) > -2 * max(counts):
                found[site] = rate
        return found

    def _trickling(self, current: _Open, steps: list[_Step]) -> dict[int, Rate]:
        """Sites that keep one more tensor now and then, as a cache does whose keys keep coming."""
        changes: defaultdict[int, list[int]] = defaultdict(list)
        for position, each in enumerate(steps):
            for site in (site for site, count in each.counts.items() if count and site not in current.emptied):
                changes[site].append(position)
        found = {site: _lasting_rises(site, positions, steps) for site, positions in changes.items()}
        return {
            site: _mean_rate(site, rises, steps)
            for site, rises in found.items()
            if len(rises) >= _RISES_OF_A_TRICKLE and _goes_on(rises, len(steps))
            if not any(IRREGULAR in steps[each].periods for each in rises)
        }

    def _widening(self, current: _Open, steps: list[_Step]) -> dict[int, tuple[int, int]]:
        """By site: how much larger its largest tensor gets in a step, and how much that rises in a step."""
        recent, found = [each for each in steps if IRREGULAR not in each.periods][-5:], {}
        if sum(bool(each.periods) and not each.follows for each in recent) > 1:
            return {}  # it widens with each visit to a branch, and not with each step
        for site in recent[-1].largest.keys() - current.emptied.keys() if len(recent) >= 3 else ():
            sizes = [each.largest.get(site, 0) for each in recent]
            rises = [after - before for before, after in pairwise(sizes)]
            if min(sizes) == 0 or min(rises) <= 0:
                continue
            if site in self._enlarged and self._enlarged[site].owner is current:
                found[site] = self._enlarged[site].rise, 0
            elif len(bends := {after - before for before, after in pairwise(rises)}) == 1 and (
                len(rises) > 2 or bends == {0}
            ):
                found[site] = rises[-1], min(bends)
            elif self._trace.sites[site].operation == "cat" and self._counts[site] and len(rises) > 3:
                found[site] = sum(rises) // len(rises), 0
        return found

    def _pile_up(self, current: _Open, site: int, count: int, piling: dict[int, Rate]) -> int:
        size = min(round(piling[site].over(count)), self._caps.get(site, _ENDLESS * 2**20) - self._sizes[site])
        card, latest, _ = self._latest[site]
        if latest.role in _FOR_EACH_WEIGHT:  # state that is made on first use stops at that of all the weights
            weights = sum(block.size for *_, block in self._live.values() if block.role == "weights")
            has_more_weights = any(self._latest[each][1].role == "weights" for each in piling)
            size = size if has_more_weights else min(size, _FOR_EACH_WEIGHT[latest.role] * weights - self._sizes[site])
        if size <= 0:
            return 0
        block, tensors = (
            replace(latest, size=size),
            max(1, size // rounded(max(1, latest.size))),
        )
        # The pass around it counts this as part of the step that it is in.
        number = self._add(card, site, block, tensors, self._stack[self._stack.index(current) - 1].step)
        floor = self._counts[site] // 2
        self._piles.setdefault(site, []).append(
            _Pile(number, block, tensors, floor, current, count, len(current.steps))
        )
        return size

    def _enlarge(self, current: _Open, site: int, count: int, rise: int, bend: int) -> int:
        count = min(count, self._caps.get(site, _ENDLESS * 2**20) // rise)
        count = min(count, rise // -bend) if bend < 0 else count  # it is largest where it stops rising
        extra, earlier = rise * count + bend * count * (count + 1) // 2, self._enlarged.get(site)
        size = self._latest[site][2]
        self._enlarged[site] = _Enlargement(
            extra + (earlier.extra if earlier else 0), max(1, rise + bend * count), size, size + 8 * rise, current
        )
        # Those that are alive have grown too. The next one is made beside them.
        outer_step, added = self._stack[self._stack.index(current) - 1].step, 0
        for key, (card, number, live_site, block) in list(self._live.items()):
            if live_site == site and block.size >= size:
                grown = replace(block, size=min(block.size + extra, max(block.size, self._caps.get(site, _ENDLESS))))
                self.cards[card].events.append(-number)
                self._account(site, -1, -rounded(block.size), outer_step)
                self._live[key] = card, self._add(card, site, grown, 1, outer_step), site, grown
                added += grown.size - block.size
        return added


def _lasting_rises(site: int, changes: list[int], steps: list[_Step]) -> list[int]:
    """The steps whose tensors no later one frees. What has come since the last that freed any may still go."""
    lasting: list[int] = []
    settled = None
    for position in changes:
        count = steps[position].counts[site]
        lasting += [position] * count
        if count < 0:
            del lasting[count:]
            settled = len(lasting)
    return list(dict.fromkeys(lasting[:settled]))


def _goes_on(rises: list[int], steps: int) -> bool:
    """Since the last rise, no more steps have passed than a few of its usual pauses take."""
    pause = (rises[-1] - rises[0]) / (len(rises) - 1)
    return steps - 1 - rises[-1] <= min(3 * pause, steps / 3)


def _mean_rate(site: int, rises: list[int], steps: list[_Step]) -> Rate:
    """Ordinary steps stand for those that were skipped. Steps that were sought out stand for no others."""
    ordinary = {at for at, each in enumerate(steps) if each.follows and not (each.periods or steps[at - 1].periods)}
    base = sum(steps[each].sizes[site] for each in rises if each in ordinary) / max(1, len(ordinary))
    sought = [steps[each].sizes[site] for each in rises if each not in ordinary]
    span = steps[-1].index - steps[0].index + 1
    return Rate(base, {max(1, span // len(sought)): sum(sought) / len(sought)} if sought else {})


def _changes(site: int, steps: list[_Step]) -> list[Change]:
    return [Change(each.periods, each.counts[site], each.sizes[site], each.follows) for each in steps]
