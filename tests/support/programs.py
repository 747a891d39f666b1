"""Random Python functions of two floats, with every kind of control flow, and ways to load them."""

import linecache
import math
from itertools import count

_NAMES = ("a", "b", "c")
_files = count()


def load(source, name="f", *, readable=True, **namespace):
    """Runs source as a notebook does: in no file, but known to linecache if `readable`."""
    file = f"<program {next(_files)}>"
    if readable:
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace["math"] = math
    exec(compile(source, file, "exec"), namespace)
    return namespace[name]


def random_source(rng):
    helper = _function(rng, "helper", depth=1, calls=False)
    return "\n".join([*helper, *_function(rng, "f", depth=3, calls=True), ""])


def _function(rng, name, depth, calls):
    writer = _Writer(rng, calls)
    start = ["a, b, c = x, 0, 1.5", "items = [y, 0]"]
    body = [*start, *writer.block(depth, in_loop=False), "return a + 2 * b - c + sum(items)"]
    return [f"def {name}(x, y):", *_indented(body)]


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Writer:
    def __init__(self, rng, calls):
        self.rng, self.calls, self.counters, self.loops = rng, calls, [], count()

    def number(self, depth=2):
        pick = self.rng.choice
        if depth == 0 or self.rng.random() < 0.3:
            return pick([*_NAMES, "x", "y", "2", "0.75", "items[0]", "items[-1]", *self.counters])
        a, b = self.number(depth - 1), self.number(depth - 1)
        forms = [f"({a} + {b})", f"({a} - {b})", f"({a} * {pick(['x', 'y', '0.5'])})", f"-{a}"]
        forms += [f"({a} if {self.test(0)} else {b})", f"({a} / (1 + abs({b})))"]
        forms += [f"sum({a} * j for j in range({pick(['2', '6', 'int(abs(y) * 2)'])}) if j != 3)"]
        return pick([*forms, f"helper({a}, y)"] if self.calls else forms)

    def test(self, depth=1):
        pick = self.rng.choice
        if depth and self.rng.random() < 0.3:
            a, b = self.test(0), self.test(0)
            return pick([f"({a} and {b})", f"({a} or {b})", f"(not {a})"])
        return pick([f"{self.number(depth)} < {pick('xy')} + 0.123", f"-0.9 < {pick('abx')} < 0.7"])

    def block(self, depth, in_loop):
        size = self.rng.randint(1, 3)
        return [line for _ in range(size) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        pick = self.rng.choice
        kind = pick(["set", "set", "jump", *["if", "if", "for", "while"] * (depth > 0)])
        if kind == "set":
            target = pick([*_NAMES, "items[0]", "items[int(x > 0)]"])
            plain = f"{target} {pick(['=', '+=', '-='])} {self.number()}"
            return [pick([plain, plain, plain, "a, b, c = b, c, a"])]
        if kind == "jump":
            jump = pick([f"return {self.number(1)}", *["break", "continue"] * in_loop])
            return [f"if {self.test()}:", f"    {jump}"]
        if kind == "if":
            lines = [f"if {self.test()}:", *_indented(self.block(depth - 1, in_loop))]
        else:
            lines = self.loop(kind, depth)
        if self.rng.random() < 0.4:
            lines += ["else:", *_indented(self.block(depth - 1, in_loop))]
        return lines

    def loop(self, kind, depth):
        i, pick = f"i{next(self.loops)}", self.rng.choice
        if kind == "for":
            bounds = pick(["0", "2", "5", "int(y * 3)", "4, int(x * 2), -2", "1, 12, 2"])
            head = [f"for {i} in range({bounds}):"]
        else:
            head = [f"{i} = 0", f"while {i} < 3 and {self.test()}:", f"    {i} += 1"]
        self.counters.append(i)
        body = self.block(depth - 1, in_loop=True)
        self.counters.pop()
        return [*head, *_indented(body)]
