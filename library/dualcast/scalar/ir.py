"""The typed IR in which scalar functions, their derivatives and kernels are all written.

A program is three-address steps under structured control flow. It has no calls and no jumps: the
front end inlines helpers and turns `break`, `continue` and `return` into flags.

The `op` of a step is a row of the table of primitives, whose operands already share one eltype
that is never half precision (but for `where`), or one of these:

    convert        value                  to the target's eltype, as `dtypes.cast`; also a copy
    load           buffer, offset         offsets are int64 and count elements
    store          buffer, offset, value
    accumulate     buffer, offset, value  adds to an accumulator, which nothing reads
    atomic_add, atomic_min, atomic_max, atomic_and, atomic_or, atomic_xor, atomic_exchange
                   buffer, offset, value  the target, if any, gets the old value
    atomic_cas     buffer, offset, expected, value
    position                              int64; `text` is, say, "threadIdx.x" or "gridDim.z"
    barrier
    shuffle, shuffle_up, shuffle_down, shuffle_xor
                   value, lane or distance (int32)
    vote_all, vote_any, vote_ballot
                   condition              gives bool, bool and uint32
    print          values...              `text` has a {} for each, and doubles other braces
    assert         condition, values...   fails with `text`, filled in as for `print`
    check          condition, values...   as `assert`, but only the CPU device looks
    check_index    index, size            checks that 0 <= index < size
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from dualcast.scalar.dtypes import DType


class Location(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True, eq=False)
class Var:
    """A scalar, known by identity: `name` is a hint for generated source, and need not be unique.

    An immutable one is set by one step, and read only after it, in the same block or deeper.
    A mutable one belongs to the whole function, starts as zero, and is set by `convert` alone.
    """

    dtype: DType
    name: str = "t"
    mutable: bool = False


@dataclass(frozen=True, eq=False)
class Const:
    value: Any  # a NumPy scalar

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    # By bits, so that 0.0 differs from -0.0 and a NaN equals itself.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._bits == other._bits

    def __hash__(self) -> int:
        return hash(self._bits)

    @cached_property
    def _bits(self) -> tuple[DType, bytes]:
        return self.dtype, self.value.tobytes()


@dataclass(frozen=True, eq=False)
class Buffer:
    """Flat memory.

    argument     a parameter. In a sweep it is contiguous, read-only and of known `size`.
                 In a kernel, offset 0 is the array's first element, and offsets may be negative.
    accumulator  starts as zeros, takes `accumulate` from every element, and is a sweep's output
    shared       one for each block, declared by being used
    local        one for each thread or element, declared by being used
    """

    dtype: DType
    name: str
    space: Literal["argument", "accumulator", "shared", "local"] = "argument"
    size: int | None = None


Atom: TypeAlias = "Var | Const"


@dataclass(frozen=True)
class Step:
    target: Var | None
    op: str
    args: tuple[Any, ...]  # atoms, after the buffer if there is one
    text: str = ""
    location: Location | None = None


@dataclass(frozen=True)
class If:
    condition: Atom
    then: Block
    orelse: Block = ()


@dataclass(frozen=True)
class For:
    """Runs the body with the int64 `counter` from 0 to `count` - 1. `count` is not mutable."""

    counter: Var
    count: Atom
    body: Block


@dataclass(frozen=True)
class While:
    """Runs the body while the mutable `condition`, which the body sets, is true."""

    condition: Var
    body: Block


Statement: TypeAlias = "Step | If | For | While"
Block: TypeAlias = "tuple[Statement, ...]"


@dataclass(frozen=True, eq=False)
class Function:
    """Parameters are immutable. A kernel has no results."""

    name: str
    params: tuple[Var | Buffer, ...]
    body: Block
    results: tuple[Atom, ...] = ()
    accumulators: tuple[Buffer, ...] = ()


_EFFECTS = ("store", "accumulate", "atomic_", "barrier", "shuffle", "vote_", "print", "assert")


def has_effect(step: Step) -> bool:
    """Whether a step must run even if nothing reads its target."""
    return step.op.startswith(_EFFECTS) or step.op.startswith("check")


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, Step):
        return ()
    return (statement.then, statement.orelse) if isinstance(statement, If) else (statement.body,)


def operands_of(statement: Statement) -> tuple[Any, ...]:
    """What the statement itself reads, leaving out the blocks inside it."""
    if isinstance(statement, Step):
        return statement.args
    return (statement.count,) if isinstance(statement, For) else (statement.condition,)


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from walk(inner)


def steps(block: Block) -> Iterator[Step]:
    return (statement for statement in walk(block) if isinstance(statement, Step))


def mutated(block: Block) -> list[Var]:
    """The mutable variables that a block sets, in order of appearance."""
    targets = (step.target for step in steps(block))
    return list(dict.fromkeys(var for var in targets if var is not None and var.mutable))


def buffers(block: Block) -> list[Buffer]:
    """The buffers that a block uses, in order of appearance."""
    found = (arg for step in steps(block) for arg in step.args if isinstance(arg, Buffer))
    return list(dict.fromkeys(found))


def written(block: Block) -> set[Buffer]:
    """The buffers that a block stores to, or updates atomically."""
    return {step.args[0] for step in steps(block) if step.op.startswith(("store", "atomic_"))}


def rename(block: Block, new: Callable[[Any], Any]) -> Block:
    """The block with `new(name)` in place of each atom, buffer and absent target."""

    def renamed(old: Statement) -> Statement:
        if isinstance(old, Step):
            return Step(new(old.target), old.op, tuple(map(new, old.args)), old.text, old.location)
        if isinstance(old, If):
            return If(new(old.condition), rename(old.then, new), rename(old.orelse, new))
        if isinstance(old, For):
            return For(new(old.counter), new(old.count), rename(old.body, new))
        return While(new(old.condition), rename(old.body, new))

    return tuple(map(renamed, block))
