import pytest

from gradmatrix.config import UsageError, load_matrix
from support.projects import REPOSITORY

CLEAN = """\
cases: [my cases]
stacks: [autograd]
eltypes: [float32]
runtimes:
  old: {python: "3.10", packages: [numpy==1.23.5], default: false}
  new: {}
known:
  - {case: [a], kind: [gradient-mismatch], reason: why}
"""
RUNTIMES = "runtimes: {one: {}}\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "matrix.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_matrix(path)

    return load


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace('"3.10"', "3.10"),
        CLEAN.replace('"3.10"', "py310"),
        CLEAN.replace("float32", "Float32, float32"),
        CLEAN.replace("[", "").replace("]", ""),
        CLEAN.replace("[float32]", "float32, Float32").replace("[autograd]", "autograd,autograd"),
        CLEAN.replace("new: {}", "new:"),
        CLEAN.replace("false", "No"),
        "---\n" + CLEAN + "exclude:\n",
    ],
)
def test_a_file_as_users_save_it_reads_as_the_clean_one(load, content):
    assert load(content) == load(CLEAN)
    assert load(content).runtimes["old"].python == "3.10"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            RUNTIMES + "eltype: [float32]",
            ":2: eltype: unknown key 'eltype'; did you mean 'eltypes'",
        ),
        ("runtimes:\n  a: {package: x}", ":2: runtimes.a.package: unknown key.*'packages'"),
        ("runtimes:\n  a: {overrides: x}", "unknown key 'overrides'"),
        (RUNTIMES + "path: x", "unknown key 'path'"),
        (RUNTIMES + "timeout: 1\ntimeout: 2", ":3: timeout: this key is repeated"),
        ("runtimes:\n  a: {}\n  a: {}", ":3: runtimes.a: this key is repeated"),
        (RUNTIMES + "eltypes: [float32, flaot64]", r"eltypes\[1\]: .*did you mean 'float64'"),
        (RUNTIMES + "eltypes: half", ":2: eltypes: .*did you mean 'float16'"),
        (RUNTIMES + "eltypes: []", "eltypes: give at least one"),
        (RUNTIMES + "stacks: pytorch", "did you mean 'torch'"),
        (RUNTIMES + "devices: [gpu]", "did you mean 'cuda'"),
        (RUNTIMES + "timeout: soon", "timeout: give a number of seconds"),
        (RUNTIMES + "timeout: .nan", "timeout: "),
        ("runtimes: {a: {packages: [numpy=1.2]}}", r"packages\[0\]: 'numpy=1.2' is not a req"),
        ("runtimes: {a: {packages: [numpy>=1,<2]}}", "quote one that holds a comma"),
        ("runtimes: {a: {python: 3.9}}", "python: cases run on Python 3.10 or newer"),
        ("runtimes: {a: {python: 3.12, inherit: true}}", "'inherit' uses the current"),
        ("runtimes: {../a: {}}", "a name is at most 64"),
        (RUNTIMES + "known: [{case: a}]", r"known\[0\].reason: this key is required"),
        (RUNTIMES + "exclude: [{when: jax<1; os_name=='nt'}]", "has a marker"),
        (RUNTIMES + "known: [{reason: a}]", "would match everything"),
        (RUNTIMES + "known: [{case: a, reason: b, c d}]", "quote a reason that holds a comma"),
        (RUNTIMES + "known: [{runtime: onw, reason: a}]", "did you mean 'one'"),
        (RUNTIMES + "known: [{case: a, kind: crush, reason: a}]", "did you mean 'crash'"),
        (RUNTIMES + "exclude: {stack: jxa}", r":2: exclude\[0\].stack: .*did you mean 'jax'"),
        (RUNTIMES + "known: [{device: cdua, reason: a}]", r"known\[0\].device: .*mean 'cuda'"),
        ("cases: x", "runtimes: this key is required"),
        ("runtimes:\n\ta: {}", ":2: not valid YAML"),
        (RUNTIMES + "timeout:\xa05\ncases: x", "no-break space"),
        ("", "expected keys"),
        (b"cases: caf\xe9\n", "save the file as UTF-8"),
        ("runtimes: {" + ", ".join(f"r{i}: {{}}" for i in range(201)) + "}", "at most 200"),
        ("#" * 1_000_001, "over the limit"),
        ("cases: " + "[" * 5000, "over the limit"),
        ("cases: &a [*a]", "over the limit"),
        ("runtimes: &a {<<: *a}", "over the limit"),
        (
            "cases: [&a0 [x, x]"
            + "".join(f", &a{i + 1} [{f'*a{i}, ' * 9}]" for i in range(12))
            + "]",
            "over the limit",
        ),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_refusal_names_the_file_the_key_and_the_mend(load, content, message):
    with pytest.raises(UsageError, match=f"matrix.yaml.*{message}"):
        load(content)


def test_a_runtime_takes_what_it_leaves_out_from_the_matrix_or_an_anchor(load):
    matrix = load("stacks: jax\nruntimes: {a: &a {devices: cuda, lock: x}, b: {<<: *a, lock: y}}")
    spec = matrix.spec("b")
    assert (spec.stacks, spec.devices, spec.lock) == (("jax",), ("cuda",), "y")


def test_a_plugin_may_name_a_stack_of_its_own(load):
    assert load(RUNTIMES + "stacks: mlx\nexclude: {stack: mlx}").stacks == ("mlx",)


def test_the_shipped_matrix_runs_an_old_and_a_new_runtime_by_default():
    matrix = load_matrix(REPOSITORY / "matrix.yaml")
    assert [name for name, spec in matrix.runtimes.items() if spec.default] == ["old", "new"]
