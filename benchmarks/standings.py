"""Turns the timings of races into ratios, and prints them."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.contenders import OURS, Contender
from benchmarks.speed import Timing
from benchmarks.workloads import Workload

_RIVALS = {"peer": "peer", "split": "split peer", "plan": "forced plan"}
_NEAR_THE_BEST_PLAN = 0.85


def show(name: str, workload: Workload, results: Mapping[Contender, Timing | BaseException]) -> dict[str, Any]:
    """Also gives the race as a plain record."""
    if isinstance(ours := results[OURS], BaseException):
        raise ours
    print(f"\n{name}: {workload}\n  {'':<30}{'examples/s':>14}{'our ratio':>11}{'first epoch s':>15}{'peak GB':>9}")
    for one, result in results.items():
        if isinstance(result, BaseException):
            print(f"  {one.name:<30}failed, so ratios may flatter jaxnets: {str(result)[:200]!r}")
        else:
            rate, first, gigabytes = result
            print(f"  {one.name:<30}{rate:>14,.0f}{ours.rate / rate:>10.2f}x{first:>15.1f}{gigabytes:>9.2f}")
    timings = {one: result for one, result in results.items() if isinstance(result, Timing)}
    record: dict[str, Any] = {"name": name, "workload": str(workload), "members": workload.members}
    for role, title in _RIVALS.items():
        if rates := {one.name: timing.rate for one, timing in timings.items() if one.role == role}:
            best = max(rates, key=rates.__getitem__)
            record[role] = ours.rate / rates[best]
            print(f"  {record[role]:.2f}x the best {title} ({best})", flush=True)
    return record | {"rates": {one.name: timing.rate for one, timing in timings.items()}}


def summarise(records: Sequence[Mapping[str, Any]]) -> None:
    """Of a random draw."""
    print(f"\nOver {len(records)} workloads")
    for title, roles in (("the best peer", ("peer",)), ("the best peer, split ones too", ("peer", "split"))):
        if ratios := [
            min(record.get(role, record["peer"]) for role in roles) for record in records if "peer" in record
        ]:
            mean, behind = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
            print(f"  against {title}: geometric mean {mean:.2f}x, least {min(ratios):.2f}x, {behind} below 1x")
    if shares := [record["plan"] for record in records if "plan" in record]:
        near = sum(share >= _NEAR_THE_BEST_PLAN for share in shares)
        print(
            f"  the automatic plan is within 15% of the best on {near}; at worst it has {min(shares):.2f} of its rate"
        )
