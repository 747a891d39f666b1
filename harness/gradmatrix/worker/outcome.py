"""What pytest, the oracle and the detectors said of one cell, and the result that it makes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from gradmatrix.results import Cell, Finding, Result, Status
from gradmatrix.worker.axes import Obstacle
from gradmatrix.worker.sites import error_finding, placed, statements_of
from gradmatrix.worker.watch import Recorder

if TYPE_CHECKING:
    from gradmatrix.worker.oracle import Verdict


@dataclass
class Outcome:
    cell: Cell
    root: Path
    obstacle: Obstacle | None = None  # or a skip, or an expected failure
    recorder: Recorder | None = None
    verdict: Verdict | None = None  # a case's
    failure: BaseException | None = None  # how pytest was told of a case's findings
    errors: list[Finding] = field(default_factory=list)
    traceback: str = ""
    passes: int = 0

    def add(self, report: pytest.TestReport, error: BaseException | None) -> None:
        """Take in pytest's report of one step: set-up, call, a subtest or teardown."""
        if report.failed and (error is None or error is not self.failure):
            if error and (verdict := getattr(error, "verdict", None)):  # raised by `check_gradient`
                call = statements_of(error)
                failing = (finding for finding in verdict.findings if finding.failing)
                self.errors += [replace(finding, statements=call) for finding in failing]
            elif error is None:  # a strict xfail that passed
                self.errors.append(Finding("error", report.longreprtext))
            elif (finding := error_finding(error)).file or isinstance(error, Warning):
                self.errors.append(finding)
            else:  # pytest's own, such as a missing fixture, which its report words better
                self.errors.append(replace(finding, message=report.longreprtext[:2000]))
            self.traceback += report.longreprtext
        elif report.skipped and hasattr(report, "wasxfail"):
            self.obstacle = _expected_failure(report.wasxfail.removeprefix("reason: "), error)
        elif report.skipped:
            self.obstacle = self.obstacle or Obstacle("skipped", skip_reason(report))
        elif report.passed and report.when == "call":
            self.passes += 1
            if self.passes > 1:  # a subtest passed, besides the test that holds those skipped
                self.obstacle = None

    def result(self) -> Result:
        result = self._judged()
        findings = (*result.findings, *self.errors)
        if self.recorder and not (self.obstacle and self.obstacle.status != "known"):
            findings += tuple(self.recorder.findings())
            result = self._watched(result, self.recorder)
        status: Status = result.status
        reason = result.reason
        if self.obstacle and not self.errors:
            status, reason = self.obstacle
        elif any(finding.failing for finding in findings):
            status = "fail"
        findings = tuple(placed(finding, self.root) for finding in findings)
        return replace(result, status=status, reason=reason, findings=findings)

    def _judged(self) -> Result:
        if self.verdict:
            return Result(self.cell, **vars(self.verdict))
        verdicts = self.recorder.verdicts if self.recorder else []
        # A failed check counts through its exception, which the test may have been waiting for.
        noted = (one for verdict in verdicts for one in verdict.findings if not one.failing)
        doubts = [one.reason for one in verdicts if one.status in ("inconclusive", "skipped")]
        return Result(
            self.cell,
            "inconclusive" if doubts else "pass",
            findings=tuple(dict.fromkeys(noted)),
            reason=doubts[0] if doubts else None,
            checked=tuple(dict.fromkeys(check for one in verdicts for check in one.checked)),
            not_checked={check: why for one in verdicts for check, why in one.not_checked.items()},
            sensitivity=max((one.sensitivity for one in verdicts if one.sensitivity), default=None),
            precision=next((one.precision for one in verdicts if one.precision), None),
        )

    def _watched(self, result: Result, recorder: Recorder) -> Result:
        device, used = self.cell.device, set(recorder.scope.devices)
        if device and device.startswith("cuda-") and "cuda" in used:
            used = used - {"cuda"} | {device}  # detectors do not tell the kinds of memory apart
        if device and self.verdict and self.verdict.status != "skipped":
            used.add(device)  # the oracle put the inputs there
        kernels = len(recorder.scope.kernels)
        result = replace(
            result,
            detector=recorder.detector,
            devices_used=tuple(sorted(used)) or None,
            kernels_compiled=kernels if kernels or device == "cpu-nvrtc" else None,
        )
        if result.status == "pass" and device not in (None, "cpu", *used):
            return replace(result, status="inconclusive", reason=f"no use of {device} was seen")
        return result


def _expected_failure(reason: str, error: BaseException | None) -> Obstacle:
    """It is known to fail only if it ran until it did."""
    # pytest calls `xfail` itself for a test of unittest's that failed as expected.
    is_called = isinstance(error, pytest.xfail.Exception) and error_finding(error).file
    if is_called or reason.startswith("[NOTRUN]"):
        why = reason.removeprefix("[NOTRUN]").strip()
        return Obstacle("skipped", f"xfail stopped it: {why}".removesuffix(": "))
    return Obstacle("known", reason or "xfail")


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    text = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return text.removeprefix("Skipped: ")
