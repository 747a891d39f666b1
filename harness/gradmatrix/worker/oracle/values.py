"""Checks of the outputs themselves: values, dtypes and steadiness, and their digests."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gradmatrix.results import Digest, Finding
from gradmatrix.worker.oracle import explain, integers
from gradmatrix.worker.oracle.functions import Function
from gradmatrix.worker.oracle.inputs import resolved
from gradmatrix.worker.oracle.layout import joined, select
from gradmatrix.worker.oracle.precision import coarsest, is_floating, largest
from gradmatrix.worker.oracle.rounding import Comparison, Differs
from gradmatrix.worker.oracle.trial import Failed, Trial, Undecided

_PASS_THEM_IN = "Pass the random numbers in as an input"


def check_steady(trial: Trial, calls: int) -> None:
    """Raises `Undecided` for a function whose calls differ by more than rounding."""
    subject = trial.subject
    if _varies(subject, calls, trial.precision.tolerance):
        double = trial.witnesses.double  # atomic adds that cancel vary far less in double
        if double is None or double is subject or _varies(double, 4, 2.0**-20):
            raise Undecided(
                "the function is random: two calls with the same inputs differ by more than "
                f"rounding. {_PASS_THEM_IN}"
            )


def _varies(function: Function, calls: int, tolerance: float) -> bool:
    first = joined(function.first.arrays)
    allowed = tolerance * largest(first) + 2.0**-46 * largest(function.point)
    others = (joined(function.evaluate(function.point).arrays) for _ in range(calls))
    return any(one.shape != first.shape or largest(one - first) > allowed for one in others)


def check_value(trial: Trial) -> None:
    witnesses = trial.witnesses
    if witnesses.reference:
        return compare(trial, witnesses.reference, "the reference", may_overflow=False)
    failure = None
    for function in witnesses.numpy():
        try:
            return compare(trial, function, "NumPy in double precision")
        except Failed as failed:
            failure = failed
    if failure:
        raise failure
    if witnesses.double is trial.subject:
        trial.not_checked["value"] = "nothing to compare it with: give `value` or `reference`"
    elif witnesses.double:
        _compare_with_double(trial, witnesses.double)
    else:
        raise Undecided(f"{witnesses.no_double}; give the case a `reference`")
    return None


def _compare_with_double(trial: Trial, double: Function) -> None:
    try:
        compare(trial, double, "its own run in double precision")
    except Failed:
        draws = False
        with suppress(Exception):  # the stack may be unable to trace it
            draws = double.draws_random()
        if not draws:
            raise
        trial.witnesses.double = None
        trial.witnesses.no_double = (
            "the function is random: its seed gives other numbers in the double-precision run"
        )
        raise Undecided(f"{trial.witnesses.no_double}. {_PASS_THEM_IN}") from None


def compare(trial: Trial, witness: Function, source: str, may_overflow: bool = True) -> None:
    subject, slots = trial.subject, trial.subject.first.slots
    if len(slots) != len(witness.first.slots):
        counts = f"{len(slots)} outputs, but {source} has {len(witness.first.slots)}"
        raise Failed(Finding("value-mismatch", f"the function has {counts}", check="value"))
    for slot, other in zip(slots, witness.first.slots, strict=True):
        if slot.shape != other.shape:
            raise Failed(explain.wrong_shape("value", slot, other.shape, slot.shape))
    for slot, got, want in zip(*subject.first, witness.first.arrays, strict=True):
        integers.check_equal(slot, got, want, source, may_round=subject.inputs.size > 0)
    precision = trial.precision_against(witness)
    comparison = Comparison(
        lambda x: joined(subject.results(x).arrays),
        lambda x: joined(witness.results(x).arrays),
        subject.point,
        subject.inputs,
        precision,
        subject.inputs.size,
        slots,
    )
    try:
        agreement = comparison.run(integers.among(subject.first.arrays), may_overflow)
    except Differs as found:
        raise Failed(explain.differs("value", found, slots, source, precision)) from None
    trial.value_error = agreement.error
    if agreement.doubt:
        raise Undecided(agreement.doubt)


def wrong_dtypes(trial: Trial) -> Iterator[Finding]:
    """Stacks promote differently, so only `dtype` and the stack's own CPU result can object."""
    case, subject = trial.case, trial.subject
    wanted: list[Any] = []
    if case.dtype is not None:
        is_nested = isinstance(case.dtype, (tuple, list, dict))
        entries = (select(case.dtype, one.path * is_nested, "dtype") for one in subject.first.slots)
        wanted = [None if one is None else resolved(_name(one), trial.label) for one in entries]
    elif subject.device != "cpu" and "cpu" in subject.stack.devices and not case.reference:
        with suppress(Exception):
            on_cpu = Function(case.function, case, trial.inputs, subject.stack, "cpu", double=False)
            wanted = [slot.eltype for slot in on_cpu.first.slots]
    for slot, eltype in zip(subject.first.slots, wanted, strict=False):
        if eltype not in (None, slot.eltype):
            finding = explain.wrong_dtype("value", slot, eltype, slot.eltype)
            source = "" if case.dtype is not None else ", as on the CPU"
            yield replace(finding, message=finding.message + source)


def wrong_gradient_dtypes(subject: Function) -> Iterator[Finding]:
    for slot, eltype in zip(subject.inputs.slots, subject.gradient_eltypes, strict=True):
        if is_floating(slot.eltype) and not slot.python and eltype != slot.eltype:
            yield explain.wrong_dtype("reverse", slot, slot.eltype, eltype)


def _name(dtype: Any) -> str:
    """Of a name, or of any stack's dtype object."""
    if isinstance(dtype, str):
        return dtype
    try:
        return np.dtype(dtype).name
    except TypeError:
        return str(dtype).rpartition(".")[2]


def digests(trial: Trial) -> tuple[Digest, ...]:
    """The ends of each output, and two weighted sums that a change in any element moves."""
    found = []
    for slot, array in zip(*trial.subject.first, strict=True):
        if not is_floating(slot.eltype):
            found.append(Digest(slot.eltype, slot.shape, integers.digest(array), 0.0))
            continue
        flat, precision = joined([array]), coarsest([slot.eltype])
        relative = max(precision.tolerance, trial.precision.tolerance)
        tolerance = 2 * relative * largest(flat) + 8 * trial.value_error + precision.tiny
        tolerance += 2.0**-44 * largest(trial.subject.point)
        if len(flat) > 4:
            weights = np.cos(np.outer([2.399963, 1.0], np.arange(len(flat)))) / len(flat) ** 0.5
            flat = np.concatenate([flat[[0, -1]], weights @ np.where(np.isfinite(flat), flat, 0)])
        values = tuple(str(number).strip("()") for number in flat.tolist())
        found.append(Digest(slot.eltype, slot.shape, values, float(f"{tolerance:.2g}")))
    return tuple(found)
