"""Compares bayesreg with its peers in effective draws per CPU second. See doc/performance.rst."""

import argparse
import os
import sys
from statistics import geometric_mean

import launch
import numpy as np
import scoring
from chart import draw_ratios
from plans import BEST, PLANS
from workloads import WORKLOADS

COLUMNS = (
    "workload", "tool", "seconds", "compile s", "min bulk ESS", "min tail ESS", "max R-hat",
    "ESS/s", "ratio to best peer", "note",
)  # fmt: skip


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default all: {', '.join(WORKLOADS)}")
    parser.add_argument("--seed", type=int, default=0, help="for the data and the chains")
    parser.add_argument("--only", metavar="PEER,...", help=f"of {', '.join(PLANS)}, or none")
    parser.add_argument("--best", action="store_true", help="only the fastest peer on record")
    parser.add_argument("--chart", metavar="FILE", help="draw the ratios into this image file")
    args = parser.parse_args()
    requested = set(args.only.lower().split(",")) if args.only else {p.lower() for p in PLANS}
    unknown = set(args.workloads) - set(WORKLOADS)
    unknown |= requested - {"none", *(peer.lower() for peer in PLANS)}
    if unknown:
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    args.workloads = args.workloads or list(WORKLOADS)
    args.peers = [peer for peer in PLANS if peer.lower() in requested]
    return args


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells + ("",) * (len(COLUMNS) - len(cells))), "|", flush=True)


def compare_tools(name: str, tools: list[str], seed: int) -> float | None:
    """Prints one workload's rows. Returns the default fit's ratio, or None if it is invalid."""
    scores, notes = {}, {}
    for tool in tools:
        try:
            scores[tool] = scoring.compute_score(launch.run_tool(tool, name, seed))
        except launch.ToolError as error:
            print(f"{tool} failed on {name}: {error}", file=sys.stderr)
            notes[tool] = "FAILED"
    peers = [tool for tool in scores if tool in PLANS]
    notes |= {
        tool: f"FLAGGED: {reason}"
        for tool, reason in scoring.find_invalid_runs(scores, peers).items()
    }
    best = max((p for p in peers if p not in notes), key=lambda p: scores[p].speed, default=None)
    for tool in tools:
        if (s := scores.get(tool)) is None:
            print_row(name, tool, *[""] * (len(COLUMNS) - 3), notes[tool])
            continue
        is_valid = best and tool in launch.BAYESREG_OPTIONS and tool not in notes
        print_row(
            name, tool, f"{s.seconds:.4f}", f"{s.compile_seconds:.1f}",
            f"{np.nanmin(s.bulk):.0f}", f"{np.nanmin(s.tail):.0f}", f"{np.nanmax(s.rhat):.3f}",
            f"{s.speed:,.1f}",
            f"{s.speed / scores[best].speed:.2f}" if is_valid else "",
            "best peer" if tool == best else notes.get(tool, ""),
        )  # fmt: skip
    if not best or "bayesreg" not in scores or notes.keys() & launch.BAYESREG_OPTIONS.keys():
        return None
    return scores["bayesreg"].speed / scores[best].speed


def main() -> int:
    args = parse_arguments()
    if hasattr(os, "sched_setaffinity"):  # children inherit it, so no library sees a second core
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    schedule = {
        name: [*launch.BAYESREG_OPTIONS]
        + [p for p in args.peers if name in PLANS[p] and (not args.best or p == BEST[name])]
        for name in args.workloads
    }
    for tool in dict.fromkeys(tool for tools in schedule.values() for tool in tools):
        if reason := launch.get_missing_reason(tool):
            print(f"Skipping {tool}: {reason}.")
    print()
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    ratios = {
        name: compare_tools(
            name, [tool for tool in tools if not launch.get_missing_reason(tool)], args.seed
        )
        for name, tools in schedule.items()
    }
    valid_ratios = {name: ratio for name, ratio in ratios.items() if ratio}
    print(f"\n{len(valid_ratios)} of {len(ratios)} workloads are valid", end="")
    if valid_ratios:
        worst = min(valid_ratios, key=valid_ratios.__getitem__)
        print(f"; geometric mean {geometric_mean(valid_ratios.values()):.2f}x", end="")
        print(f"; minimum {valid_ratios[worst]:.2f}x ({worst})", end="")
    print()
    if args.chart:
        draw_ratios(valid_ratios, args.chart)
    return 0 if len(valid_ratios) == len(ratios) else 1


if __name__ == "__main__":
    sys.exit(main())
