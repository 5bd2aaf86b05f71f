"""Compiles each kind's rules, at each level of relaxation, into a mask, counters for one node, and shared tallies."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from ..schemas import names
from ..schemas.cluster import Shape
from ..schemas.plan import Policy
from ..schemas.rules import PodSelector, PodTerm, Requirement, Spread
from .census import Census, SelectorIndex
from .classes import Kind
from .cluster import Cluster
from .machines import Choices, node_terms
from .masks import union
from .relaxation import Level, levels
from .supply import Supply
from .tallies import NO_LIMIT, Attraction, HostRules, Partition, SpreadRule, Tally, merge_host_rules


@dataclass(slots=True, eq=False)
class Stage:
    """One kind at one level."""

    reach: int
    choices: Choices
    host_rules: HostRules = ()
    spreads: list[SpreadRule] = field(default_factory=list)
    avoids: list[Tally] = field(default_factory=list)  # Must be zero in its domain.
    feeds: list[Tally] = field(default_factory=list)  # Count its pods.
    follows: list[Attraction] = field(default_factory=list)
    attracts: list[Attraction] = field(default_factory=list)

    @property
    def most_per_node(self) -> int:
        return min((limit // adds for _, adds, limit in self.host_rules if adds), default=NO_LIMIT)

    @property
    def tangled(self) -> bool:
        """Whether its place depends on that of other pending pods beyond one node, or theirs on it."""
        return bool(self.spreads or self.avoids or self.feeds or self.follows or self.attracts)


class Stages:
    """`of` has each kind's stages, strictest first."""

    def __init__(self, kinds: Sequence[Kind], cluster: Cluster, supply: Supply, policy: Policy) -> None:
        self._machines = machines = supply.machines
        self._fitting = supply.fitting
        self._launchable = supply.usable & machines.offerings
        self.census = Census(cluster, machines, supply.daemons.all)
        self.tallies: dict[Hashable, Tally] = {}
        self.attractions: dict[Hashable, Attraction] = {}
        self.partitions: dict[Hashable, Partition] = {}
        self.counters: dict[Hashable, int] = {}
        self.placed_counts: dict[int, dict[int, int]] = {}  # By counter, then host.
        self._repellers = _repellers(cluster, supply)
        self._values: dict[tuple[str, int], tuple[str, ...]] = {}  # Of a label, among some machines.
        self._near: dict[tuple[str, PodSelector], int] = {}
        self._label_values: dict[tuple[int, str], dict[str | None, int]] = defaultdict(dict)

        kind_levels = {kind: levels(kind.rules, policy, machines.has_soft_taints) for kind in kinds}
        self._members: dict[PodSelector, list[Kind]] = defaultdict(list)
        self._matched = self._match(kind_levels)
        # What the pods that match each selector must join, whoever's rule it is.
        self._host_counters: dict[PodSelector, dict[int, bool]] = defaultdict(dict)
        self._counted_in: dict[PodSelector, dict[Tally, None]] = defaultdict(dict)
        self._barred_by: dict[PodSelector, dict[Tally, None]] = defaultdict(dict)
        self._attracting: dict[PodSelector, list[Attraction]] = defaultdict(list)
        self.of = {kind: [self._own_rules(kind, level) for level in each] for kind, each in kind_levels.items()}
        for kind, stages in self.of.items():
            for stage, level in zip(stages, kind_levels[kind], strict=True):
                self._others_rules(kind, stage, _has_given_up_host_rule(level, kind_levels[kind][0]))

    def repelled(self, kind: Kind) -> Iterator[tuple[str, int]]:
        """The topology key and the machines of each placed pod's or daemon's anti-affinity against this kind."""
        for selector in self._matched.get(kind, ()):
            for key, owner in self._repellers.get(selector, ()):
                if isinstance(owner, int):
                    yield key, self._beside(owner, key)
                else:
                    yield key, self.census.around(self.census.hosts_of(owner), key)

    def near_matches(self, term: PodTerm) -> int:
        """The machines in a domain with a placed pod or a daemon that the term matches."""
        key, selector = term.topology_key, term.selector
        if (key, selector) not in self._near:
            hosts = self.census.counts([selector], terminating=True)
            self._near[key, selector] = self.census.around(hosts, key) | self._beside(
                union(self.census.daemon_masks(selector)), key
            )
        return self._near[key, selector] | (self._machines.unsure(key) if self._near[key, selector] else 0)

    @property
    def pinned(self) -> list[int]:
        """Sets of machines that no claim's options may cross the border of, since a spread depends on the side."""
        tallies = [each for each in self.tallies.values() if each.daemons]
        borders = [
            mask & daemon for each in tallies for mask in each.partition.domains.values() for daemon in each.daemons
        ]
        return borders + [each.stray for each in self.partitions.values() if each.stray]

    def reset(self) -> None:
        """Forget where pending pods were sent."""
        for tally in self.tallies.values():
            tally.reset()
        for attraction in self.attractions.values():
            attraction.reset()

    def _beside(self, daemon: int, key: str) -> int:
        """Every machine in a domain where a daemon runs, or would as soon as a node were launched for it."""
        if key == names.HOSTNAME or not daemon:
            return daemon
        return union(mask for mask in self._machines.domains(key).values() if mask & daemon)

    def _match(self, kind_levels: dict[Kind, list[Level]]) -> dict[Kind, list[PodSelector]]:
        selectors: dict[PodSelector, None] = {}
        for strictest, *_ in kind_levels.values():
            for term in strictest.affinities + strictest.anti_affinities:
                selectors[term.selector] = None
            for spread in strictest.spreads:
                selectors[spread.selector] = None
        if not selectors and not self._repellers:
            return {}
        index = SelectorIndex(self.census, [*selectors, *(self._repellers.keys() - selectors.keys())])
        order = {selector: position for position, selector in enumerate(selectors)}
        matched = {}
        for kind in kind_levels:
            if found := index.matching(kind.namespace, kind.labels):
                matched[kind] = sorted(found, key=lambda each: order.get(each, -1)) if len(found) > 1 else found
                for selector in found:
                    self._members[selector].append(kind)
        return matched

    def _own_rules(self, kind: Kind, level: Level) -> Stage:
        machines, rules = self._machines, kind.rules
        stage = Stage(machines.tolerated(rules, level.heed_soft_taints), ())
        if rules.node_selector or rules.node_terms is not None or level.preferred_nodes or kind.volumes.placements:
            for terms in ([term + level.preferred_nodes for term in node_terms(rules)], *kind.volumes.placements):
                selected = machines.selected(terms)
                stage.reach &= selected.mask
                stage.choices += selected.choices
            for label, value in stage.choices:
                self._label_values[label].setdefault(value, len(self._label_values[label]))
        for port in rules.host_ports:
            stage.reach &= ~self.census.holding(port)
            on_any, on_all = (self._counter((port.port, port.protocol, ip)) for ip in (None, ""))
            own = self._counter((port.port, port.protocol, port.ip))
            stage.host_rules += ((on_any, 1, NO_LIMIT), (own, 1, NO_LIMIT))
            stage.host_rules += ((own, 0, -1), (on_all, 0, 0)) if port.ip else ((on_any, 0, -1),)
        if rules.host_ports:
            stage.host_rules = _beyond_own(stage.host_rules)
        for term in level.anti_affinities:
            self._add_anti_affinity(kind, stage, term)
        for spread in level.spreads:
            self._add_spread(kind, stage, spread, level)
        if level.affinities or kind.volumes.shared:
            self._add_affinities(kind, stage, level)
        return stage

    def _others_rules(self, kind: Kind, stage: Stage, gave_up: bool) -> None:
        matched = self._matched.get(kind, ())
        for selector in matched:
            # A pod that has given up its own preferences does not get in the way of others' preferences.
            counters = self._host_counters.get(selector, {})
            stage.host_rules += tuple((each, 1, NO_LIMIT) for each, soft in counters.items() if not (soft and gave_up))
            stage.feeds += self._counted_in.get(selector, ())
            stage.avoids += self._barred_by.get(selector, ())
            for attraction in self._attracting.get(selector, ()):
                if all(each in matched for each in attraction.selectors):
                    stage.attracts.append(attraction)
        if matched and self._repellers:
            for key, mask in self.repelled(kind):
                stage.reach &= ~(mask | self._machines.unsure(key)) if mask else -1
        for label, value in stage.choices:
            # Pods that need different values must not share a node: they differ in some bit of the value's number.
            number = self._label_values[label][value]
            for bit in range((len(self._label_values[label]) - 1).bit_length()):
                mine, other = (self._counter((label, bit, number >> bit & 1 ^ flip)) for flip in (0, 1))
                stage.host_rules += ((mine, 1, NO_LIMIT), (other, 0, 0))
        if stage.host_rules:
            stage.host_rules = merge_host_rules(stage.host_rules)
        for tally in stage.feeds + stage.avoids:
            stage.reach &= ~self._machines.unsure(tally.partition.key)

    def _add_anti_affinity(self, kind: Kind, stage: Stage, term: PodTerm) -> None:
        key, selector = term.topology_key, term.selector
        stage.reach &= ~self.near_matches(term)
        if selector not in self._members:
            return
        if key == names.HOSTNAME:
            counter = self._host_counter(selector, "apart", soft=bool(term.weight))
            stage.host_rules += ((counter, 0, int(selector in self._matched.get(kind, ()))),)
            return
        matching, owning = (self._anti_affinity_tally(key, selector, role) for role in ("matching", "owning"))
        self._counted_in[selector][matching] = None
        stage.avoids.append(matching)
        if not term.weight:
            self._barred_by[selector][owning] = None
            if owning not in stage.feeds:
                stage.feeds.append(owning)

    def _anti_affinity_tally(self, key: str, selector: PodSelector, role: str) -> Tally:
        if key not in self.partitions:
            self.partitions[key] = Partition(key, self._machines.domains(key))
        return self.tallies.setdefault((key, selector, role), Tally(self.partitions[key]))

    def _add_spread(self, kind: Kind, stage: Stage, spread: Spread, level: Level) -> None:
        machines, key, selector = self._machines, spread.topology_key, spread.selector
        tolerated = machines.tolerated(kind.rules)
        eligible = tolerated if spread.honor_taints else machines.everything
        if spread.honor_affinity and (kind.rules.node_selector or kind.rules.node_terms is not None):
            eligible &= machines.selected(node_terms(kind.rules)).mask
        for other in level.spreads:
            if other.topology_key != names.HOSTNAME and other.required == spread.required:
                eligible &= machines.meeting(Requirement(other.topology_key, "Exists"))
        open_offerings = eligible & tolerated & self._launchable
        stage.reach &= eligible
        if key == names.HOSTNAME and (open_offerings or not spread.required):
            # A new node would be an empty domain, so the skew is a cap on each node. That is near enough for a wish.
            counter = self._host_counter(selector, "spread", soft=not spread.required)
            if counter not in self.placed_counts:
                self.placed_counts[counter] = self.census.without_daemons(selector)
            # Daemons that run everywhere raise the emptiest node as much as any other.
            uneven = [mask for mask in self.census.daemon_masks(selector) if eligible & mask and eligible & ~mask]
            if len(uneven) >= spread.max_skew:
                stage.reach, uneven = stage.reach & ~union(uneven), []
            stage.host_rules += ((counter, 0, spread.max_skew - len(uneven)),)
            return
        partition = self._spread_partition(key, eligible, self._in_fit_pools(kind, open_offerings), spread.required)
        tally = self.tallies.get((partition, selector))
        if tally is None:
            tally = self.tallies[partition, selector] = Tally(partition, defaultdict(int), spread.max_skew)
            tally.daemons = [mask for mask in self.census.daemon_masks(selector) if mask & eligible and spread.required]
            for index, count in self.census.with_daemons(selector).items():
                if eligible >> index & 1 and key in machines.hosts[index].labels:
                    tally.placed[machines.hosts[index].labels[key]] += count
            self._counted_in[selector][tally] = None
        tally.tightest_skew = min(tally.tightest_skew, spread.max_skew)
        counts_itself = selector in self._matched.get(kind, ())
        stage.spreads.append(SpreadRule(tally, spread.max_skew, spread.min_domains, counts_itself))

    def _in_fit_pools(self, kind: Kind, offerings: int) -> int:
        """Leaves out the pools in which none of these offerings holds a pod of this kind."""
        if len(self._machines.by_pool) < 2:
            return offerings
        holders = offerings & union(self._fitting(each.requests) for each in kind.classes)
        return offerings & self._machines.pools_of(holders)

    def _spread_partition(self, key: str, eligible: int, open_offerings: int, required: bool) -> Partition:
        present = eligible & self._machines.existing | open_offerings
        if (key, present) not in self._values:
            self._values[key, present] = tuple(v for v, mask in self._machines.domains(key).items() if mask & present)
        identity = (key, eligible, self._values[key, present], required)
        if identity not in self.partitions:
            domains = {value: self._machines.domains(key)[value] & eligible for value in self._values[key, present]}
            stray = eligible & self._launchable & ~union(domains.values()) if required else 0
            self.partitions[identity] = Partition(key, domains, stray if key != names.HOSTNAME else 0)
        return self.partitions[identity]

    def _add_affinities(self, kind: Kind, stage: Stage, level: Level) -> None:
        # kube-scheduler counts a pod only if it matches every required term; and one node has one set of pods.
        groups: dict[Hashable, list[PodTerm]] = defaultdict(list)
        on_host = any(term.topology_key == names.HOSTNAME and not term.weight for term in level.affinities)
        for term in level.affinities:
            same_node = term.topology_key == names.HOSTNAME or (on_host and not term.weight)
            groups[names.HOSTNAME if same_node else term if term.weight else None].append(term)
        for terms in groups.values():
            keys = sorted({term.topology_key for term in terms})
            for key in keys:
                stage.reach &= self._machines.meeting(Requirement(key, "Exists"))
            selectors = tuple(dict.fromkeys(term.selector for term in terms))
            stage.follows.append(self._attraction(selectors, [names.HOSTNAME] if names.HOSTNAME in keys else keys))
        for claim in kind.volumes.shared:
            # The first pod to bind settles the volume's zone for the others.
            attraction = self.attractions.setdefault(claim, Attraction((), {names.ZONE: 0}))
            stage.follows.append(attraction)
            stage.attracts.append(attraction)

    def _attraction(self, selectors: tuple[PodSelector, ...], keys: list[str]) -> Attraction:
        identity = (selectors, *keys)
        if identity not in self.attractions:
            hosts = self.census.counts(selectors)
            daemons = -1
            for selector in selectors:
                daemons &= union(self.census.daemon_masks(selector))
            near = {key: self.census.around(hosts, key) | daemons for key in keys}
            self.attractions[identity] = Attraction(selectors, near)
            self._attracting[selectors[0]].append(self.attractions[identity])
        return self.attractions[identity]

    def _counter(self, identity: Hashable) -> int:
        return self.counters.setdefault(identity, len(self.counters))

    def _host_counter(self, selector: PodSelector, purpose: str, soft: bool) -> int:
        counter = self._counter((selector, purpose, soft))
        self._host_counters[selector][counter] = soft
        return counter


def _beyond_own(rules: HostRules) -> HostRules:
    """Turn a limit of -1 into "no more than this pod adds itself"."""
    return tuple((counter, adds, adds if limit < 0 else limit) for counter, adds, limit in merge_host_rules(rules))


def _has_given_up_host_rule(level: Level, strictest: Level) -> bool:
    if level is strictest:
        return False
    keys = [term.topology_key for term in strictest.anti_affinities[len(level.anti_affinities) :]]
    return names.HOSTNAME in keys + [spread.topology_key for spread in strictest.spreads[len(level.spreads) :]]


def _repellers(cluster: Cluster, supply: Supply) -> dict[PodSelector, list[tuple[str, Shape | int]]]:
    """By selector, the key of each required anti-affinity term already in force, and its pods or its daemon's mask."""
    found: dict[PodSelector, list[tuple[str, Shape | int]]] = defaultdict(list)
    owners: list[tuple[Shape, Shape | int]] = [(shape, shape) for shape in cluster.occupancy.repelling]
    for shape, owner in owners + [(daemon.shape, daemon.mask) for daemon in supply.daemons.all]:
        for term in shape.rules.anti_affinities:
            if not term.weight:
                found[term.selector].append((term.topology_key, owner))
    return found
