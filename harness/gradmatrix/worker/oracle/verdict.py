"""Every check of one case in one cell, and what they come to."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from traceback import walk_tb
from typing import TypeVar

import numpy as np

from gradmatrix.cases import MODES, Case
from gradmatrix.results import Digest, Finding, Status
from gradmatrix.worker.oracle import blame, explain, known, values
from gradmatrix.worker.oracle.functions import Watch, WrongShape
from gradmatrix.worker.oracle.gradients import Check
from gradmatrix.worker.oracle.inputs import Inapplicable
from gradmatrix.worker.oracle.layout import LARGE
from gradmatrix.worker.oracle.precision import is_floating
from gradmatrix.worker.oracle.primals import wrong_primals
from gradmatrix.worker.oracle.trial import Failed, Trial, Undecided
from gradmatrix.worker.oracle.witnesses import summary
from gradmatrix.worker.sites import error_finding, is_users
from gradmatrix.worker.stacks.base import Stack

EMPTY = "the inputs or the outputs have no elements"
NO_INPUT, NO_OUTPUT = "no input takes a gradient", "no output is floating-point"

T = TypeVar("T")


@dataclass(frozen=True)
class Verdict:
    """The oracle's part of a `Result`."""

    status: Status
    findings: tuple[Finding, ...] = ()
    reason: str | None = None
    checked: tuple[str, ...] = ()
    not_checked: Mapping[str, str] = field(default_factory=dict)
    sensitivity: float | None = None
    precision: str | None = None
    digests: tuple[Digest, ...] = ()


def judge(
    case: Case,
    stack: Stack,
    device: str,
    label: str,
    variant: str = "eager",
    watch: Watch | None = None,
) -> Verdict:
    """Judge a case in one cell. `watch(phase)` is entered around one extra evaluation."""
    # The oracle steps outside domains on purpose, and a project may have made warnings errors.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            verdict = _Hearing(Trial(case, stack, device, label, variant)).run(watch)
        except Inapplicable as why:
            verdict = Verdict("skipped", reason=str(why))
        except Exception as error:
            lack = stack.lacks(error) if case.portable else None
            failure = Verdict("fail", (error_finding(error),))
            verdict = Verdict("skipped", reason=lack) if lack else failure
    if case.portable and stack.xp_caveat:
        verdict = _doubting_names(verdict, stack.xp_caveat)
    place = {
        "file": case.file,
        "line": case.line,
        "function": getattr(case.function, "__name__", None),
    }
    findings = tuple(one if one.file else replace(one, **place) for one in verdict.findings)  # type: ignore[arg-type]
    precision = None if case.precision is None else str(case.precision)
    return replace(verdict, findings=findings, precision=precision)


def _doubting_names(verdict: Verdict, caveat: str) -> Verdict:
    """An error or another value may only show that a name has another meaning in this namespace."""
    doubted = [one for one in verdict.findings if one.kind in ("error", "value-mismatch")]
    if not doubted:
        return verdict
    return Verdict("inconclusive", reason=f"{caveat}. That may be why: {doubted[0].message}")


def _is_broken_rule(error: Exception) -> bool:
    """Whether a `jvp` of the user's raised without declining, or gave PyTorch another shape."""
    if "forward gradient that has a different size" in str(error):
        return True
    if re.search("support|implement", repr(error), re.IGNORECASE):
        return False
    codes = (frame.f_code for frame, _ in walk_tb(error.__traceback__))
    return any(code.co_name == "jvp" and is_users(code.co_filename) for code in codes)


class _Hearing:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.case, self.stack = trial, trial.case, trial.subject.stack
        self.checked: list[str] = []
        self.doubts: list[str] = []
        self.lacks: list[str] = []  # why a derivative that the case needs could not be had

    def run(self, watch: Watch | None) -> Verdict:
        trial = self.trial
        for slot, *_ in trial.inputs.data:
            if is_floating(slot.eltype) and slot.eltype not in self.stack.eltypes:
                raise Inapplicable(f"{self.stack.name} has no {slot.eltype}")
        trial.findings += values.wrong_dtypes(trial)
        typed = tuple(trial.findings)
        try:
            values.check_steady(trial, calls=1)
            check = values.check_value if self.case.value is None else known.check_value
            self._attempt("value", trial, check, blame.each_output)
            self._check_derivatives()
            if self.doubts or any(one.kind.endswith("-mismatch") for one in trial.findings):
                values.check_steady(trial, calls=1 if trial.subject.inputs.size > LARGE else 8)
        except Undecided as why:
            return Verdict("fail" if typed else "inconclusive", typed, str(why))
        finally:
            if watch:
                self._watch(watch)
        return self._verdict()

    def _verdict(self) -> Verdict:
        trial = self.trial
        kinks = [one for one in trial.findings if one.kind == "kink"]
        findings = (*(one for one in trial.findings if one.failing), *kinks[:1])
        checked = tuple(dict.fromkeys(one for one in self.checked if one not in trial.not_checked))
        status: Status = "pass"
        reason = None
        if any(finding.failing for finding in findings):
            status = "fail"
        elif self.lacks:
            status, reason = "skipped", self.lacks[0]
        elif self.doubts:
            status, reason = "inconclusive", self.doubts[0]
        elif not trial.subject.first.slots:
            status, reason, checked = "inconclusive", "the function returns no array or number", ()
        elif not checked and self.case.dtype is None and EMPTY not in trial.not_checked.values():
            causes = dict.fromkeys(reversed(trial.not_checked.values()))
            status, reason = "inconclusive", f"nothing was checked: {'; '.join(causes)}"
        found = max(trial.sensitivities, default=None) if status == "pass" else None
        return Verdict(
            status,
            findings,
            reason,
            checked,
            trial.not_checked,
            float(f"{min(found, 1.0):.2g}") if found else None,
            digests=values.digests(trial),
        )

    def _attempt(
        self,
        name: str,
        matter: T,
        check: Callable[[T], None],
        find_all: Callable[[Finding, T, Callable[[T], None]], list[Finding]],
    ) -> None:
        try:
            check(matter)
        except Failed as failed:
            self.trial.findings += find_all(failed.finding, matter, check)
        except Undecided as why:
            self.doubts.append(str(why))
            self.trial.not_checked[name] = str(why)
        self.checked.append(name)

    def _check_derivatives(self) -> None:
        case, trial = self.case, self.trial
        if case.order == 0:
            return
        asked = case.modes or ()
        plan = [(mode, 1) for mode in asked or MODES]
        if case.gradient is not None and ("reverse", 1) not in plan:
            plan.insert(0, ("reverse", 1))
        plan += [(mode, 2) for mode in asked or ["reverse"] if case.order == 2]
        missing = []
        for mode, order in plan:
            name = mode if order == 1 else "second-order"
            if obstacle := self._obstacle(mode, order):
                trial.not_checked[name] = obstacle
                continue
            is_needed = (
                bool(asked) or order == 2 or (mode == "reverse" and case.gradient is not None)
            )
            if error := self._check(Check(trial, mode, order), is_needed):
                missing.append(error)
        if missing and not set(MODES) & set(self.checked):
            self._lack(missing[0], "reverse")

    def _obstacle(self, mode: str, order: int) -> str | None:
        trial = self.trial
        if not trial.inputs.differentiable:
            if self.case.gradient is not None:
                raise ValueError("gradient is given, but no input takes one; say grad=True")
            return NO_INPUT
        if not trial.subject.outputs.slots:
            return NO_OUTPUT
        if not (trial.subject.inputs.size and trial.subject.outputs.size):
            return EMPTY
        if self.case.vjp:
            return None if (mode, order) == ("reverse", 1) else "`vjp` gives the gradient alone"
        if mode not in self.stack.modes:
            return f"{self.stack.name} has no {mode} mode"
        if trial.is_deliberate:
            return "the known gradient is not that of the value"
        found = {(one.kind, one.check) for one in trial.findings}
        if ("value-mismatch", "value") in found and self.case.reference:
            return "the value is not the reference's"
        if order == 2 and any(one.kind in ("gradient-mismatch", "error") for one in trial.findings):
            return "the first derivative failed"
        return None

    def _check(self, check: Check, is_needed: bool) -> Exception | None:
        """It gives the error if the function turns out to lack a mode that nobody asked for."""
        trial, name = self.trial, check.name
        try:
            derivative = check.evaluate()
        except WrongShape as error:
            trial.findings.append(
                explain.wrong_shape(name, error.slot, error.slot.shape, error.shape)
            )
            self.checked.append(name)
            return None
        except Exception as error:
            if is_needed or not self._is_lack(error, check.mode):
                self._lack(error, name)
                return None
            trial.not_checked[name] = summary(error)
            return error
        is_silent = name == "forward" and not is_needed and not derivative.any()
        if is_silent and self.stack.name == "torch" and "reverse" in self.checked:
            # PyTorch drops the tangent of a custom operator that has no forward rule.
            trial.not_checked[name] = "no tangent comes out"
            return None
        if name == "reverse":
            trial.findings += values.wrong_gradient_dtypes(trial.subject)
        is_known = name == "reverse" and self.case.gradient is not None
        is_first = name in MODES and not set(MODES) & set(self.checked)
        self._attempt(
            name, check, known.check_gradient if is_known else Check.run, blame.each_input
        )
        if is_first:
            trial.findings += wrong_primals(trial, name)
        return None

    def _is_lack(self, error: Exception, mode: str) -> bool:
        if self.case.portable and self.stack.lacks(error):
            return True
        if mode == "reverse":
            return not self.case.portable and isinstance(error, NotImplementedError)
        if _is_broken_rule(error):
            return False
        # Forward modes fail in many ways. Only a stack that may refuse nothing is held to them.
        is_held = self.case.portable and not self.stack.refusals
        return not is_held or bool(re.search(r"\bjvp\b|forward.mode", str(error), re.IGNORECASE))

    def _lack(self, error: Exception, name: str) -> None:
        lack = self.stack.lacks(error) if self.case.portable else None
        if lack:
            self.lacks.append(lack)
            self.trial.not_checked[name] = lack
        else:
            self.trial.findings.append(replace(error_finding(error), check=name))

    def _watch(self, watch: Watch) -> None:
        subject = self.trial.subject
        with suppress(Exception):  # the unwatched evaluations have met any error already
            if "reverse" in self.checked:
                subject.pull_back(subject.point, subject.outputs.ones(), watch)
            else:
                subject.evaluate(subject.point, watch)
