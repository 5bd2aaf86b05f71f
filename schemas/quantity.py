"""Kubernetes quantities as integers: millicores for cpu, whole units for everything else."""

import re
from functools import lru_cache

from .base import InputError
from .names import CPU, EPHEMERAL_STORAGE, MEMORY

Quantity = str | int | float  # Unquoted YAML gives numbers.

LARGEST = 2**63 - 1  # Kubernetes caps quantities here too.

_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SPELLING = re.compile(r"([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?\d+))?", re.ASCII)
_LONGEST_TEXT = 500


@lru_cache(maxsize=1 << 16)
def parse_thousandths(text: Quantity) -> int:
    """The quantity times 1,000, rounded up as the API server does. Sums of these are exact."""
    spelt = str(text).strip()
    found = _SPELLING.fullmatch(spelt) if len(spelt) <= _LONGEST_TEXT else None
    if not found:
        raise InputError(f"{spelt[:40]!r} is not a quantity; write it like 2, 500m, 1.5Gi or 100M")
    sign, whole, fraction, suffix, exponent = found.groups()
    digits = int(whole + fraction) * _BINARY.get(suffix, 1)
    power = 3 - len(fraction) + (int(exponent) if exponent else _DECIMAL.get(suffix, 0))
    power = max(-2 * _LONGEST_TEXT, min(power, 2 * _LONGEST_TEXT))  # Further out, the result no longer changes.
    amount: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    return min(amount, LARGEST * 1000) * (-1 if sign == "-" else 1)


def from_thousandths(resource: str, thousandths: int) -> int:
    amount = thousandths if resource == CPU else -(-thousandths // 1000)
    return amount if amount < LARGEST else LARGEST


def parse_quantity(resource: str, text: Quantity) -> int:
    """The amount, rounded up. Raises InputError if the text is no quantity."""
    return from_thousandths(resource, parse_thousandths(text))


def format_quantity(resource: str, amount: int) -> str:
    """The exact amount, for the API."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and _is_bytes(resource):
        for suffix, size in _BINARY.items():
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def describe_quantity(resource: str, amount: int) -> str:
    """The amount for people, such as 191.4 or 6.7Gi."""
    if resource == CPU:
        return _decimal(amount / 1000, 3)
    if _is_bytes(resource):
        for suffix, size in _BINARY.items():
            if abs(amount) >= size:
                return _decimal(amount / size, 1) + suffix
    return str(amount)


def _is_bytes(resource: str) -> bool:
    return resource in (MEMORY, EPHEMERAL_STORAGE, "storage") or resource.startswith("hugepages-")


def _decimal(number: float, places: int) -> str:
    return f"{number:.{places}f}".rstrip("0").rstrip(".")


def percent_of(percent: int, total: int) -> int:
    """Rounded up, as Kubernetes and Karpenter count pods and nodes."""
    return -(-percent * total // 100)
