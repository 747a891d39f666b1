"""Splits a run into shards, and joins shards and whole runs into one."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gradmatrix.config import UsageError
from gradmatrix.results import TEARDOWN, Cell, Result, Run, RuntimeRecord, Selection
from gradmatrix.runner.files import read_run
from gradmatrix.runner.problems import find_problems
from gradmatrix.runner.teardowns import join_teardowns


def in_shard(case: str, shard: tuple[int, int] | None) -> bool:
    """By the name alone: machines need agree on nothing else, and drift shows within a shard."""
    return shard is None or zlib.crc32(case.encode(errors="replace")) % shard[1] == shard[0] - 1


def merge_runs(paths: Sequence[Path]) -> Run:
    parts = [(path, read_run(path)) for path in paths]
    _check_shards(parts)
    runs = [run for _, run in parts]
    if len(commits := {run.commit for run in runs if run.commit}) > 1:
        raise UsageError(f"these are runs of different commits ({', '.join(sorted(commits))})")
    records: defaultdict[str, list[RuntimeRecord]] = defaultdict(list)
    for run in runs:
        for name, record in run.runtimes.items():
            records[name].append(record)
    merged = Run(
        runtimes={name: _join_records(found) for name, found in records.items()},
        results=_join_results(parts),
        started=min(run.started for run in runs),
        seconds=max(run.seconds for run in runs),
        complete=all(run.complete for run in runs),
        matrix=runs[0].matrix,
        selection=_join_selections([run.selection for run in runs]),
        left_out=tuple(name for name in runs[0].left_out if name not in records),
        commit=next(iter(commits), None),
        required=_union(run.required for run in runs),
        known={
            entry: any(run.known.get(entry) for run in runs)
            for entry in _union(run.known for run in runs)
        },
    )
    conflicts = [
        f"the parts ran runtime {name} with different versions; give it a `lock`"
        for name, found in records.items()
        if len({(one.python, *sorted(one.packages.items())) for one in found if one.python}) > 1
    ]
    cut_short = [f"the run of {path} was interrupted" for path, run in parts if not run.complete]
    # What the GPU machine's part requires says nothing of the runtimes that only CPU machines ran.
    lacking = {name for run in runs if run.required and run.problems for name in run.runtimes}
    problems = find_problems(merged, may_lack=records.keys() - lacking)
    return replace(merged, problems=(*problems, *conflicts, *cut_short))


def _check_shards(parts: Sequence[tuple[Path, Run]]) -> None:
    """Shards of one selection belong together, and each must be there once."""
    groups: defaultdict[tuple[Selection, int], dict[int, Path]] = defaultdict(dict)
    for path, run in parts:
        if run.shard:
            index, count = run.shard
            seen = groups[run.selection, count]
            if index in seen:
                raise UsageError(f"{path}: shard {index}/{count} is repeated, after {seen[index]}")
            seen[index] = path
    for (_, count), seen in groups.items():
        if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in seen]:
            raise UsageError(
                f"{next(iter(seen.values()))}: shard {', '.join(missing)} of this run is missing; "
                "name every shard's results, all made with the same selectors"
            )


def _join_results(parts: Sequence[tuple[Path, Run]]) -> tuple[Result, ...]:
    """What one machine found unavailable gives way to what another ran."""
    found: dict[Cell, tuple[Path, Result]] = {}
    for path, run in parts:
        for result in run.results:
            earlier = found.get(result.cell)
            if earlier is None or earlier[1].status == "unavailable":
                found[result.cell] = path, result
            elif result.cell.case.endswith(TEARDOWN):
                found[result.cell] = path, join_teardowns(earlier[1], result)
            elif result.status != "unavailable":
                cell = " ".join(filter(None, result.cell))
                raise UsageError(f"{path}: the result of {cell} is repeated, after {earlier[0]}")
    return tuple(found[cell][1] for cell in sorted(found, key=Cell.sort_key))


def _join_records(records: list[RuntimeRecord]) -> RuntimeRecord:
    built = [record for record in records if record.python] or records
    unavailable = {
        device: cause
        for device, cause in built[0].unavailable.items()
        if all(device in record.unavailable for record in built)
    }
    error = next((record.error for record in records if record.error), None)
    return replace(built[0], unavailable=unavailable, error=error)


def _join_selections(selections: list[Selection]) -> Selection:
    def axis(name: str) -> tuple[str, ...]:
        chosen = [getattr(selection, name) for selection in selections]
        return _union(chosen) if all(chosen) else ()

    keywords = list(dict.fromkeys(selection.keyword or "" for selection in selections))
    return Selection(
        runtimes=axis("runtimes"),
        stacks=axis("stacks"),
        devices=axis("devices"),
        eltypes=axis("eltypes"),
        keyword=" or ".join(keywords) if all(keywords) else None,
        cases=axis("cases"),
    )


def _union(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group))
