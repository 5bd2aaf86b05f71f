"""One line on why pods stay without a node: the closest pool, the rule that failed, and the numbers."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from ..schemas import names
from ..schemas.base import Resources
from ..schemas.cluster import NodeClass, Pool
from ..schemas.plan import Policy
from ..schemas.quantity import describe_quantity
from ..schemas.rules import PodSelector, Term
from . import min_values
from .arrays import Floats, Ints
from .classes import Kind
from .cluster import Cluster
from .machines import node_terms, untolerated
from .masks import lowest, to_flags, union
from .stages import Stages
from .supply import Supply
from .templates import why_closed, why_empty
from .type_table import ATTACH

_MOST_VALUES_SHOWN = 6


class Reasons:
    def __init__(self, cluster: Cluster, stages: Stages, supply: Supply, headroom: Floats, policy: Policy) -> None:
        self._cluster, self._stages, self._supply, self._machines = cluster, stages, supply, supply.machines
        self._headroom = headroom  # After this window's launches.
        self._pools = sorted(cluster.all(Pool).values(), key=lambda pool: (-pool.weight, pool.key))
        self._tables = cluster.resolve(policy)
        self._why_empty = cache(self._emptiness)
        self._rows = cache(self._rows_in)
        self._extremes = cache(self._most_room)

    def explain(self, kind: Kind, requests: Resources) -> str:
        """For pods that were left out. The closest pool is one that they ask for, or else passes the most checks."""
        asked = [pool for pool in self._pools if _asks_for(kind, pool)]
        failures = [(self._failure(pool, kind, requests), pool) for pool in asked or self._pools]
        if not failures:
            return f"no NodePool exists, and {self.explain_nodes(kind, requests)}"
        (_, reason), pool = max(failures, key=lambda each: each[0][0])
        mask = self._machines.by_pool.get(pool, 0) & self._supply.fitting(requests)
        reason = (
            reason
            or self._over_limit(pool, mask, worst=True)
            or f"no node of pool {pool.key} can hold it beside the pods that it must share a domain with"
        )
        return reason + self._on_its_nodes(kind, requests)

    def by_pool(self, kind: Kind, requests: Resources) -> dict[str, str]:
        return {pool.key: self._failure(pool, kind, requests)[1] for pool in self._pools}

    def explain_nodes(self, kind: Kind, requests: Resources) -> str:
        ready = sum(host.usable for host in self._machines.hosts)
        mask = self._stages.of[kind][-1].reach & self._machines.existing & self._supply.usable
        if not mask:
            return (
                f"none of the {ready} ready nodes passes its selectors, tolerations and affinities and has a free slot"
            )
        nodes = f"the {mask.bit_count()} nodes that it may use"
        for name, amount in requests:
            if amount > (most := int(self._extremes(mask)[self._supply.column[name]])):
                return f"needs {_amount(name, amount)}; {nodes} have at most {describe_quantity(name, most)} free"
        room = int(self._supply.host_room(requests)[self._rows(mask)].sum())
        return f"{nodes} have room for {room} pods of its size, before other pods and its topology rules"

    def _on_its_nodes(self, kind: Kind, requests: Resources) -> str:
        """For a pod that selects only nodes that exist, what keeps it off them."""
        machines, rules = self._machines, kind.rules
        mask = machines.everything
        for terms in (node_terms(rules), *kind.volumes.placements):
            mask &= machines.selected(terms).mask
        if not mask or mask & machines.offerings:
            return ""
        nodes = f"; on the {mask.bit_count()} nodes that it selects," if mask & mask - 1 else "; on its one node,"
        if not mask & machines.tolerated(rules):
            return f"{nodes} it does not tolerate taint {untolerated(rules, machines.hosts[lowest(mask)].taints)[0]}"
        mask &= machines.tolerated(rules)
        for port in rules.host_ports:
            mask &= ~self._stages.census.holding(port)
            if not mask:
                return f"{nodes} host port {port.port}/{port.protocol} is taken"
        for name, amount in requests:
            if amount > (most := int(self._extremes(mask)[self._supply.column[name]])):
                return f"{nodes} it needs {_amount(name, amount)} and at most {describe_quantity(name, most)} is free"
        return ""

    def _emptiness(self, pool: Pool) -> str:
        return why_empty(pool, self._tables[pool.key]) if pool.key in self._tables else "has no instance types yet"

    def _failure(self, pool: Pool, kind: Kind, requests: Resources) -> tuple[float, str]:
        """How many checks the pool passes, and the reason for the first that it fails."""
        return next(
            ((n, reason) for n, reason in enumerate(self._checks(pool, kind, requests)) if reason), (np.inf, "")
        )

    def _checks(self, pool: Pool, kind: Kind, requests: Resources) -> Iterator[str]:
        """An empty string for each check passed. Nothing may be asked for after a reason."""
        machines, supply, rules, mask = self._machines, self._supply, kind.rules, self._machines.by_pool.get(pool, 0)
        where = f"pool {pool.key}"
        closed = why_closed(pool, self._cluster.all(NodeClass))
        yield f"{where} {closed}" if closed else ""
        yield "" if mask else f"{where} {self._why_empty(pool)}"

        # A pool that the pod selects is closer than one that it merely tolerates.
        terms = node_terms(rules)
        selected = mask & machines.selected(terms).mask
        if not mask & machines.selected([rules.node_selector]).mask:
            yield f"its node selector needs {self._unmet([rules.node_selector], mask, where)}"
        yield "" if selected else f"its node affinity needs {self._unmet(terms, mask, where)}"
        taints = untolerated(rules, pool.taints)
        yield f"does not tolerate taint {taints[0]} of {where}" if taints else ""
        mask = selected
        for placement in kind.volumes.placements:
            if not mask & machines.selected(placement).mask:
                yield f"its volume needs {self._unmet(placement, mask, where)}"
            mask &= machines.selected(placement).mask
        yield ""
        for port in rules.host_ports:
            mask &= ~self._stages.census.holding(port)
            if not mask:
                yield f"needs host port {port.port}/{port.protocol}, which a DaemonSet takes on every node of {where}"
        yield ""
        yield "" if mask & supply.sound else self._crowded(mask, where)
        fitting = mask & supply.fitting(requests)
        yield "" if fitting else self._too_large(requests, mask & supply.sound, where)
        on_sale = fitting & ~supply.sold_out
        yield "" if on_sale else f"all {fitting.bit_count()} offerings that fit in {where} are sold out for now"
        yield self._too_few_values(pool, on_sale)
        yield self._over_limit(pool, on_sale)
        yield self._topology(kind, on_sale, where)

    def _unmet(self, terms: list[Term] | tuple[Term, ...], mask: int, where: str) -> str:
        """The requirement at which the term that gets furthest fails."""
        furthest, reason = -1, "a term; without one, no node matches"
        for term in terms:
            left = mask
            for position, requirement in enumerate(term):
                if not left & self._machines.meeting(requirement):
                    if position > furthest:
                        furthest, reason = position, f"{requirement}; {where} {self._offers(requirement.key, left)}"
                    break
                left &= self._machines.meeting(requirement)
            else:
                reason = f"{_show(term)}, which no node of {where} can have together"
        return reason

    def _offers(self, key: str, mask: int) -> str:
        if key in (names.HOSTNAME, names.NODE_NAME_FIELD):
            return "cannot choose the name of a new node"
        templates = [each for each in self._machines.templates if each.mask & mask]
        if key in templates[0].open_keys:
            return f"allows {_show(templates[0].open_keys[key])}"
        values = [value for value, carriers in self._machines.domains(key).items() if carriers & mask]
        more = f" and {len(values) - _MOST_VALUES_SHOWN} more" if len(values) > _MOST_VALUES_SHOWN else ""
        return f"offers {', '.join(values[:_MOST_VALUES_SHOWN])}{more}" if values else "does not set that label"

    def _crowded(self, mask: int, where: str) -> str:
        supply = self._supply
        short = [name for name in supply.resources if mask & ~supply.at_least(name, int(name == names.PODS))]
        return f"DaemonSets leave no room on any type in {where}, for lack of {' or '.join(short)}"

    def _too_large(self, requests: Resources, mask: int, where: str) -> str:
        column = self._supply.column
        for name, amount in requests:
            if amount > (most := int(self._extremes(mask)[column[name]])):
                needs = f"needs {_amount(name, amount)}"
                after = " after its DaemonSets" if self._daemons_take(mask, name) else ""
                if not most:
                    return f"{needs}; no type in {where} has any{after}"
                return f"{needs}; the largest type in {where} has {describe_quantity(name, most)}{after}"
        wanted = " and ".join(_amount(name, amount) for name, amount in requests)
        return f"needs {wanted}; no one type in {where} has all of that"

    def _too_few_values(self, pool: Pool, mask: int) -> str:
        for template in self._machines.templates:
            if template.mask & mask and (wanted := template.min_values):
                rows = self._rows(template.mask & mask)
                markets = [rows[self._supply.market[rows] == each] for each in np.unique(self._supply.market[rows])]
                if any(min_values.varied(template, self._supply, each) is not None for each in markets):
                    return ""
                labels = [template.table.type_labels[index] for index in self._supply.type[max(markets, key=len)]]
                found = {key: len({each[key] for each in labels if key in each}) for key, _ in wanted}
                key, least = min(wanted, key=lambda each: found[each[0]] - each[1])
                return f"pool {pool.key} sets minValues {least} for {key}; the types that fit offer {found[key]}"
        return ""

    def _over_limit(self, pool: Pool, mask: int, worst: bool = False) -> str:
        """Whether no offering is within the limits; or with `worst`, whether any is beyond them."""
        budgets, rows = self._supply.budgets, self._rows(mask)
        over = budgets.charge[rows] > self._headroom[budgets.place[rows]]
        if not (over.any() if worst else over.any(axis=1).all()):
            return ""
        column = int(over.sum(axis=0).argmax())
        if column == len(budgets.limited):
            return f"the capacity reservations of pool {pool.key} that fit are full"
        name = budgets.limited[column]
        limit = dict(pool.limits)[name]
        used = limit - self._headroom[budgets.places[pool.key, name]]
        least = budgets.charge[rows][over[:, column], column].min()
        allowed, taken, needed = (describe_quantity(name, int(each)) for each in (limit, used, least))
        if over.any(axis=1).all():
            cause = f"a node for this pod takes {needed}"
        elif any(each.min_values > 1 for each in pool.requirements):
            cause = f"a node for this pod that meets minValues takes {needed}"
        else:
            cause = "the rest does not hold all these pods under their rules"
        return f"pool {pool.key} has used {taken} of its {name} limit of {allowed}; {cause}"

    def _topology(self, kind: Kind, mask: int, where: str) -> str:
        stage, rules = self._stages.of[kind][-1], kind.rules
        required = [each for each in rules.affinities if not each.weight]
        # kube-scheduler counts a pod only if it matches every term.
        followed = " that are also ".join(dict.fromkeys(_pods(each.selector) for each in required))
        for term in required:
            wanted = f"pod affinity on {term.topology_key} to {followed}"
            if term.topology_key == names.HOSTNAME:
                spreads = ", in a domain that its topology spread allows" if stage.spreads else ""
                return f"{wanted}: no node with such a pod has room beside it{spreads}"
            if not all(mask & stage.reach & each.mask for each in stage.follows):
                return f"{wanted}: no such pod is in a domain where {where} can launch"
        for spread in (each for each in rules.spreads if each.required):
            key = spread.topology_key
            if key != names.HOSTNAME and not mask & union(self._machines.domains(key).values()):
                return f"spreads over {key}, a label that {where} does not set"
        for term in (each for each in rules.anti_affinities if not each.weight):
            key = term.topology_key
            if key != names.HOSTNAME or not mask & ~self._stages.near_matches(term):
                taken = self._stages.near_matches(term) | union(each.occupied for each in stage.avoids)
                if not mask & ~taken:
                    domains = sum(bool(each & mask) for each in self._machines.domains(key).values())
                    return (
                        f"anti-affinity on {key} to {_pods(term.selector)}: all {domains} domains of {where} have one"
                    )
        if not mask & stage.reach & ~union(each.occupied for each in stage.avoids):
            keys = {key for key, _ in self._stages.repelled(kind)} | {each.partition.key for each in stage.avoids}
            if keys:
                return f"other pods' anti-affinity on {', '.join(sorted(keys))} keeps it out of every domain of {where}"
        for tally, max_skew, min_domains, _ in stage.spreads:
            shown = sorted(tally.counts.items(), key=lambda each: each[::-1])[:_MOST_VALUES_SHOWN]
            counts = ", ".join(f"{value} has {count}" for value, count in shown)
            rule = f"topology spread on {tally.partition.key} with maxSkew {max_skew}"
            if len(tally.counts) < min_domains:
                return f"{rule} and minDomains {min_domains}: there are only {len(tally.counts)} domains ({counts})"
            members = tally.partition.domains
            emptiest = [value for value in members if tally.counts[value] == tally.least]
            if not any(mask & stage.reach & members[value] for value in emptiest):
                placements = (self._machines.selected(each).mask for each in kind.volumes.placements)
                barred = not all(each & members[emptiest[0]] for each in placements)
                cause = "its volume cannot be" if barred else f"{where} cannot launch for it"
                return f"{rule}: {cause} in {emptiest[0]} ({counts})"
        return ""

    def _daemons_take(self, mask: int, resource: str) -> bool:
        return any(each.mask & mask & ~each.misfit and resource in each.requests for each in self._supply.daemons.all)

    def _rows_in(self, mask: int) -> Ints:
        return np.flatnonzero(to_flags([mask], self._machines.size))

    def _most_room(self, mask: int) -> Floats:
        return np.asarray(self._supply.room[self._rows(mask)].max(axis=0))


def _asks_for(kind: Kind, pool: Pool) -> bool:
    """Whether a selector names the pool or its labels, and contradicts none of them."""
    labels = dict(pool.labels) | {names.NODE_POOL: pool.key}
    asked = ([each for each in term if each.key in labels] for term in node_terms(kind.rules))
    return any(
        any(each.operator == "In" for each in term) and all(each.accepts(labels[each.key]) for each in term)
        for term in asked
    )


def _amount(name: str, amount: int) -> str:
    return (
        f"{amount} volumes of {name.removeprefix(ATTACH)}"
        if name.startswith(ATTACH)
        else f"{describe_quantity(name, amount)} {name}"
    )


def _show(term: Term) -> str:
    return ", ".join(map(str, term))


def _pods(selector: PodSelector) -> str:
    return f"pods with {_show(selector.labels)}" if selector.labels else "any pod"
