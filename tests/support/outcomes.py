"""Results and runs made by hand."""

from gradmatrix.results import Cell, Digest, Finding, Result, Run, RuntimeRecord

MISMATCH = Finding("gradient-mismatch", "twice the slope", check="reverse", input="x", actual="2")
RAISED = Finding("error", "TypeError: no such keyword", cause="TypeError")


def cell(case="f", runtime="new", eltype="float64", device="cpu"):
    return Cell(case, runtime, "autograd", device, eltype, "eager")


def result(*findings, status=None, digests=(), **axes):
    status = status or ("fail" if any(finding.failing for finding in findings) else "pass")
    checked = () if RAISED in findings else ("value", "reverse")
    return Result(
        cell(**axes), status, findings, file="cases/f.py", checked=checked, digests=digests
    )


def site(source, kind="scalar-fallback", function="loss", file="model.py", line=10):
    return Finding(kind, "reads", file, line, function, source, phase="forward", count=line)


def digest(*values, eltype="float64", tolerance=1e-12):
    return (Digest(eltype, (len(values),), tuple(map(str, values)), tolerance),)


def run(*results, numpy="2.0.0", started="2026-01-01T00:00:00+00:00", **fields):
    record = RuntimeRecord("3.11.7", {"numpy": numpy})
    fields.setdefault("runtimes", {one.cell.runtime: record for one in results})
    return Run(results=results, started=started, **fields)
