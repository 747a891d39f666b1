"""Why a run cannot vouch for what was asked of it. Each reason means exit status 3."""

from __future__ import annotations

from collections.abc import Container, Iterator

from gradmatrix.results import Result, Run


def find_problems(run: Run, may_lack: Container[str] = ()) -> tuple[str, ...]:
    """The runtimes in `may_lack` need not have the required devices."""
    return tuple(_problems(run, may_lack))


def _problems(run: Run, may_lack: Container[str]) -> Iterator[str]:
    for name, record in run.runtimes.items():
        if record.error:
            yield f"runtime {name} could not be built: {record.error}"
    if not run.complete:
        return
    ran = [result for result in run.results if result.status not in ("skipped", "unavailable")]
    for device in run.required:
        on_device = [result for result in run.results if result.cell.device == device]
        wanting = {result.cell.runtime for result in on_device} or run.runtimes
        causes = {
            name: record.unavailable[device]
            for name, record in run.runtimes.items()
            if device in record.unavailable and name in wanting and name not in may_lack
        }
        for name, cause in causes.items():
            yield f"the required device {device} is missing in runtime {name}: {cause}"
        # What one shard lacks may lie in another; `merge` asks again of the whole.
        if not (causes or run.shard or any(_used(result, device) for result in ran)):
            yield f"the required device {device} was never used"
    if not ran and not run.shard:
        yield "nothing ran"
    elif not run.shard and all(result.status == "inconclusive" for result in ran):
        yield f"nothing ran to a verdict: {ran[0].cell.case} is inconclusive ({ran[0].reason})"


def _used(result: Result, device: str) -> bool:
    if result.devices_used is None:
        return result.cell.device == device and result.status == "pass"
    if device in result.devices_used:
        return True
    # A memory kind or a compiler is seen as the hardware beneath it: cuda-host as cuda.
    return result.cell.device == device and device.partition("-")[0] in result.devices_used
