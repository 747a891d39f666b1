import json
import os
from dataclasses import replace

import pytest

from gradmatrix.config import UsageError
from gradmatrix.results import Cell, Finding, Result, Run, RuntimeRecord, Selection
from gradmatrix.runner import merge_runs, read_run, write_atomically, write_run
from gradmatrix.runner.problems import find_problems

RECORD = RuntimeRecord("3.12.1", {"numpy": "2.0.0"})


def result(case, status="pass", device="cpu", **more):
    return Result(Cell(case, "new", "jax", device, "float32", "eager"), status, **more)


def run(*results, record=RECORD, **more):
    return Run({"new": record}, results, "2026-01-01T00:00:00+00:00", **more)


@pytest.fixture
def merge(tmp_path):
    def merge(*runs):
        paths = [tmp_path / f"{index}.json" for index in range(len(runs))]
        for one, path in zip(runs, paths, strict=True):
            write_run(one, path)
        return merge_runs(paths)

    return merge


@pytest.mark.parametrize(("count", "name"), [(0, "a.json"), (2, "a.json"), (2, "a.json.gz")])
def test_a_run_reads_back_as_it_was_written(tmp_path, count, name):
    failed = result("é\n\udc80", "fail", findings=(Finding("error", "x", index=(1, 2)),))
    written = run(*[failed] * count, shard=(1, 2), selection=Selection(cases=("a",)))
    write_run(written, tmp_path / name)
    assert read_run(tmp_path / name) == written


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "[]", "format: missing"),
        (lambda text: json.dumps({**json.loads(text), "format": 2}), "upgrade gradmatrix"),
        (lambda text: text.replace('"results"', '"cells"'), "results: missing"),
        (lambda text: text.replace('"pass"', '"fine"'), "status: 'fine' is unknown"),
        (lambda text: text.replace('"jax"', "3"), "does not name a cell"),
    ],
)
def test_a_damaged_results_file_is_refused(tmp_path, damage, message):
    path = tmp_path / "results.json"
    write_run(run(result("a")), path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(UsageError, match=f"results.json.*{message}"):
        read_run(path)


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "baseline.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*baseline\.json"):
        write_atomically(path, "new")
    assert [(one.name, one.read_text()) for one in tmp_path.iterdir()] == [(path.name, "old")]


@pytest.mark.parametrize(
    ("shards", "message"),
    [
        ([(1, 3), (3, 3)], "shard 2/3 of this run is missing"),
        ([(1, 2), (1, 2), (2, 2)], "shard 1/2 is repeated"),
        ([(1, 2), (2, 3)], "missing"),
    ],
)
def test_each_shard_must_be_there_once(merge, shards, message):
    with pytest.raises(UsageError, match=message):
        merge(*(run(shard=shard) for shard in shards))


def test_a_result_may_not_be_merged_twice(merge):
    with pytest.raises(UsageError, match="is repeated"):
        merge(run(result("a")), run(result("a")))


def test_a_gpu_run_fills_in_what_a_cpu_run_found_unavailable(merge):
    no_gpu = replace(RECORD, unavailable={"cuda": "no driver"})
    on_gpu = result("a", device="cuda", devices_used=("cuda",))
    cpu = run(result("a"), result("a", "unavailable", "cuda"), record=no_gpu)
    gpu = run(on_gpu, selection=Selection(devices=("cuda",)), required=("cuda",))
    for merged in (merge(cpu, gpu), merge(gpu, cpu)):
        assert merged.results == (result("a"), on_gpu)
        assert (merged.runtimes, merged.problems) == ({"new": RECORD}, ())


def test_a_device_is_required_only_of_the_runtimes_of_the_part_that_required_it(merge):
    no_gpu = replace(RECORD, unavailable={"cuda": "no driver"})
    cpu = run(result("a"), result("a", "unavailable", "cuda"), record=no_gpu)
    cell = Cell("a", "gpu", "jax", "cuda", "float32", "eager")
    gpu = replace(
        cpu, runtimes={"gpu": RECORD}, results=(Result(cell, "pass"),), required=("cuda",)
    )
    merged = merge(cpu, gpu)
    assert merged.problems == merge(merged).problems == ()
    broken = replace(gpu, runtimes={"gpu": no_gpu}, results=(Result(cell, "unavailable"),))
    assert merge(cpu, replace(broken, problems=find_problems(broken))).problems == (
        "the required device cuda is missing in runtime gpu: no driver",
    )


def test_a_merge_keeps_each_parts_trouble(merge):
    newer = replace(RECORD, packages={"numpy": "2.1.0"})
    first = run(result("a"), shard=(1, 2))
    for second, problem in [
        (run(shard=(2, 2), complete=False), "interrupted"),
        (run(shard=(2, 2), record=RuntimeRecord(error="no wheel")), "no wheel"),
        (run(shard=(2, 2), record=newer), "different versions"),
        (run(shard=(2, 2), required=("cuda",)), "never used"),
    ]:
        [found] = merge(first, second).problems
        assert problem in found


@pytest.mark.parametrize(
    ("used", "problems"), [(("cuda",), 0), (("cpu",), 1), ((), 1), (("cpu-nvrtc",), 1)]
)
def test_a_required_device_must_really_be_used(used, problems):
    one = run(result("a", device="cuda", devices_used=used), required=("cuda",))
    assert len(find_problems(one)) == problems


@pytest.mark.parametrize(
    ("statuses", "shard", "problems"),
    [
        (["inconclusive", "skipped"], None, 1),
        (["inconclusive", "pass"], None, 0),
        (["inconclusive"], (1, 2), 0),
    ],
)
def test_a_run_must_reach_some_verdict(statuses, shard, problems):
    results = tuple(Result(Cell(status, "new"), status) for status in statuses)
    assert len(find_problems(Run({"new": RECORD}, results, "", shard=shard))) == problems
