"""Checks fused dots and gradients against double precision, then times them beside the peers.

    python benchmarks/gpu_speed.py [--device cpu] [--size N] [--peers NAME...] [-k WORD] [--out DIR]

A time is the median of batches of 20 queued calls. The floor is each input read once and each
output written once, at the rate of a large copy. Exits with 1 if a result of ours is wrong.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from gpu_contenders import PEERS, Contender, cuda_wait, dualcast
from gpu_workloads import Workload, workloads

import dualcast as dc

CALLS, BATCHES, SMALL = 20, 7, 1024
LEAST_MICROSECONDS = 200_000  # for each figure, so that it outlasts the host's hiccups
TOLERANCE = 1e-4  # of the error's norm over the reference's, for float32 arithmetic
Row = dict[str, Any]


def microseconds(call: Callable[[], Any], wait: Callable[[Any], object]) -> float:
    times: list[float] = []
    while len(times) <= BATCHES or sum(times) * CALLS < LEAST_MICROSECONDS:
        start = time.perf_counter()
        for _ in range(CALLS):
            results = call()
        wait(results)
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(times[1:])


def draw(work: Workload) -> list[np.ndarray]:
    """Both parts lie in [0.5, 1), so that no sum cancels."""
    rng = np.random.default_rng(0)

    def part(shape: tuple[int, ...]) -> np.ndarray:
        return (1 + rng.random(shape, np.float32)) / 2

    return [
        np.asarray(part(shape) + 1j * part(shape) if "complex" in eltype else part(shape), eltype)
        for shape, eltype in work.inputs
    ]


def error_of(xp: Any, found: list[np.ndarray], expected: list[Any]) -> float:
    def norm(x: Any) -> float:
        return math.sqrt(float((abs(x) ** 2).sum()))

    if [one.shape for one in found] != [one.shape for one in expected]:
        return math.inf
    errors = [norm(xp.asarray(a) - b) / norm(b) for a, b in zip(found, expected, strict=True)]
    return math.inf if any(map(math.isnan, errors)) else max(errors)


def enter(xp: Any, who: Contender, work: Workload, data: list[np.ndarray], expected: Any) -> Row:
    """One contender's figures. A wrong result is not timed."""
    inputs, call, events = [who.put(one) for one in data], who.prepare(work), []
    who.wait(inputs)
    start = time.perf_counter()
    who.wait(call(*inputs))
    first = time.perf_counter() - start
    with dc.observe(events.append):
        results = call(*inputs)
    found = [
        who.get(one).conj() if who.conjugates and i else who.get(one)
        for i, one in enumerate(results)
    ]
    row: Row = {"error": error_of(xp, found, expected), "first_s": first}
    if row["error"] <= TOLERANCE:
        row["us"] = microseconds(lambda: call(*inputs), who.wait)
    if events:
        given = sum(one.nbytes for one in data)
        row["floor_bytes"] = given + sum(one.nbytes for one in found)
        row["launches"] = sum(event.kind == "launch" for event in events)
        allocated = sum(event.bytes for event in events if event.kind == "allocation")
        row["memory"] = (given + allocated) / row["floor_bytes"]
    return row


def contest(xp: Any, contenders: dict[str, Contender], work: Workload) -> dict[str, Row]:
    data = draw(work)
    wide = [xp.asarray(one).astype(np.promote_types(one.dtype, "float64")) for one in data]
    expected, rows = work.reference(xp, *wide), {}
    for name, who in contenders.items():
        if work.group in who.groups:
            try:
                rows[name] = enter(xp, who, work, data, expected)
            except Exception as error:
                if name == "dualcast":
                    raise
                rows[name] = {"failure": f"{type(error).__name__}: {error}"[:200]}
            print(work.name, name, rows[name], file=sys.stderr, flush=True)
    return rows


def copy_rate(xp: Any, device: str, size: int) -> float:
    """Bytes read and written in a microsecond."""
    source = xp.asarray(np.random.default_rng(0).random(4 * size, np.float32))
    target = source.copy()
    return 2 * source.nbytes / microseconds(lambda: xp.copyto(target, source), cuda_wait(device))


def comparisons(result: Row, device: str) -> Iterator[tuple[str, float, float]]:
    """What is compared, our ratio to it (NaN where a figure is missing), and the target."""
    large, small, group = result["large"], result["small"], result["group"]

    def ratio(rows: dict[str, Row], figure: str, *peers: str) -> float:
        theirs = [rows[peer][figure] for peer in peers if "us" in rows.get(peer, ())]
        return rows["dualcast"].get(figure, math.nan) / min(theirs, default=math.nan)

    if device != "cuda":
        if group == "gradient":
            yield "autograd", ratio(large, "us", "autograd"), 1
        return
    if group == "axes":
        yield "the faster compiler", ratio(large, "us", "jax.jit", "torch.compile"), 1.25
        return
    to_floor = large["dualcast"].get("us", math.nan) / result["floor_us"]
    yield "the floor", to_floor, 1.1 if group == "dot" else 1.4
    yield f"jax.jit at {SMALL:,} elements", ratio(small, "us", "jax.jit"), 0.5
    yield "jax.jit's first call", ratio(large, "first_s", "jax.jit"), 1
    yield "the memory of inputs and outputs", large["dualcast"]["memory"], 1.05
    if group == "gradient":
        yield "jax.jit", ratio(large, "us", "jax.jit"), 1


def table(results: list[Row], names: list[str], device: str) -> Iterator[str]:
    def cell(row: Row) -> str:
        if "us" in row:
            return f"{row['us']:,.0f}"
        return "failed" if "failure" in row else f"wrong by {row['error']:.0e}" if row else ""

    yield f"| µs a call | Floor | {' | '.join(names)} | Our launches |"
    yield "|---" * (len(names) + 3) + "|"
    for one in results:
        times = " | ".join(cell(one["large"].get(name, {})) for name in names)
        launches = one["large"]["dualcast"]["launches"]
        yield f"| {one['name']} | {one['floor_us']:,.0f} | {times} | {launches} |"
    ratios = [(one["name"], *found) for one in results for found in comparisons(one, device)]
    if to_jax := [ratio for _, against, ratio, _ in ratios if against == "jax.jit"]:
        mean = math.prod(to_jax) ** (1 / len(to_jax))
        ratios.append(("the gradients' geometric mean", "jax.jit", mean, 1 / 1.5))
    yield "\n| Work | Against | Ratio | At most | |\n|---|---|---|---|---|"
    for name, against, ratio, target in ratios:
        verdict = "not measured" if math.isnan(ratio) else "met" if ratio <= target else "MISSED"
        yield f"| {name} | {against} | {ratio:.2f} | {target:.2f} | {verdict} |"


def plot(results: list[Row], title: str) -> str:
    """Bars of time over the floor, on a logarithmic scale."""
    parts, y = [f'<text x="10" y="20" font-weight="bold">{escape(title)}</text>'], 40
    for one in results:
        parts.append(f'<text x="10" y="{y + 11}">{one["name"]}</text>')
        for name, row in one["large"].items():
            if "us" in row:
                ratio = row["us"] / one["floor_us"]
                width, colour = (
                    max(2, 60 * math.log2(2 * ratio)),
                    "#bbb" if name != "dualcast" else "#06c",
                )
                parts.append(
                    f'<rect x="170" y="{y}" width="{width:.0f}" height="13" fill="{colour}"/>'
                )
                parts.append(f'<text x="{175 + width:.0f}" y="{y + 11}">{name} {ratio:.2f}×</text>')
                y += 16
        y += 12
    frame = (
        f'width="800" height="{y}" font-family="sans-serif" font-size="12" style="background:#fff"'
    )
    return f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{"".join(parts)}</svg>'


def hardware(device: str) -> tuple[Any, str]:
    if device != "cuda":
        return np, "the CPU"
    import cupy

    properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    return cupy, properties["name"].decode()


def warmed_up(xp: Any, device: str, peers: list[str]) -> dict[str, Contender]:
    """Each has run once, so that no first call includes loading a library."""
    contenders = {"dualcast": dualcast(device)}
    for name in peers:
        try:
            contenders[name] = PEERS[name](device)
        except (ImportError, RuntimeError) as error:
            print(f"Leaving out {name}: {error}", file=sys.stderr)
    contest(
        xp,
        contenders,
        Workload(
            "warm-up",
            "gradient",
            [((SMALL,), "float32")],
            (0,),
            lambda xp, x: xp.sum(xp.exp(x)),
            lambda xp, x: [xp.exp(x).sum(), xp.exp(x)],
        ),
    )
    return contenders


def main(options: argparse.Namespace) -> int:
    device, on_gpu = options.device, options.device == "cuda"
    if reason := dc.why_unavailable(device):
        sys.exit(f"{device} is unavailable: {reason}")
    xp, card = hardware(device)
    size = options.size or 2 ** (26 if on_gpu else 20)
    usual = ["jax.jit", "torch.compile", "torch", "cupy"] if on_gpu else ["autograd"]
    contenders = warmed_up(xp, device, usual if options.peers is None else options.peers)
    quick = {name: who for name, who in contenders.items() if name in ("dualcast", "jax.jit")}
    rate, results = copy_rate(xp, device, size), []
    for work, little in zip(workloads(size), workloads(SMALL), strict=True):
        if options.k in work.name:
            large, small = contest(xp, contenders, work), contest(xp, quick, little)
            floor = large["dualcast"]["floor_bytes"] / rate
            results.append(
                {
                    "name": work.name,
                    "group": work.group,
                    "floor_us": floor,
                    "large": large,
                    "small": small,
                }
            )

    title = f"{size:,} elements on {card}, which copies {rate / 1e6:.3g} TB/s"
    versions = {name: who.version for name, who in contenders.items() if who.version}
    text = "\n".join([title, str(versions), "", *table(results, list(contenders), device)])
    print(text)
    options.out.mkdir(parents=True, exist_ok=True)
    record = {"format": 1, "title": title, "versions": versions, "results": results}
    drawing = plot(results, f"Time over the floor: {title}")
    for suffix, content in {
        "md": text,
        "json": json.dumps(record, indent=1),
        "svg": drawing,
    }.items():
        (options.out / f"speed.{suffix}").write_text(content + "\n", "utf-8")
    return any("us" not in one[part]["dualcast"] for one in results for part in ("large", "small"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--size", type=int, help="elements; 2^26 on a GPU and 2^20 on the CPU")
    parser.add_argument("--peers", nargs="*", choices=list(PEERS))
    parser.add_argument("-k", default="", help="only the workloads whose names hold this")
    parser.add_argument("--out", type=Path, default=Path("reports"))
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["DUALCAST_CACHE_DIR"] = empty_cache
        os.environ["CUDA_CACHE_DISABLE"] = "1"  # or NVRTC would answer from the driver's cache
        sys.exit(main(parser.parse_args()))
