"""Checks that removing any one guard from the code that erases data fails a table test.

A guard is the condition of an `if` or a `?:`, an operand of `&&` or `||`, or what a function of
type bool returns. An operand is removed by giving it the value that leaves the other to decide;
the other guards are forced to true and to false. Each such change is a mutant.

    instrument SOURCE OUTPUT                  wraps each guard in a call of guard_value
    run PROGRAM EXEMPTIONS SOURCE...          runs the mutants of an instrumented test program

One build holds all mutants, and the variable MUTANT picks one (tests/programs/guard_value.c). A
first run without it shows in which rows each guard has the other value. Only those can fail, so
only those are run for the mutant.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|^\#(?:\\\n|[^\n])*"""
    r"""|(?P<code>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+"""
    r"""|&&|\|\||->|<<=?|>>=?|[-+*/%&|^<>=!]=|\S)""",
    re.S | re.M)
OPENERS, CLOSERS = ("(", "[", "{"), (")", "]", "}")
# What binds less tightly than `||`, and so ends an operand.
SEPARATORS = {"?", ":", ",", ";", "return", "=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^="}
# A file that matches must be among the sources. A CSIStorageCapacity holds no data.
ERASING_CALL = re.compile(r"(?<!struct step )\bstep_(erase_\w+\(|delete\((?!ctx, capacities))")
SECONDS_PER_MUTANT = 120


@dataclass(frozen=True)
class Guard:
    path: str
    start: int
    end: int
    line: int
    function: str
    text: str
    values: tuple[bool, ...]

    @property
    def site(self) -> str:
        return f"{self.path}:{self.start}-{self.end}"


@dataclass(frozen=True)
class Mutant:
    guard: Guard
    value: bool

    @property
    def name(self) -> str:
        """As the exemptions have it. It has no line number, which any edit would change."""
        return f"{self.guard.function}: {self.guard.text} -> {str(self.value).lower()}"


def reach(words: list[str], at: int, step: int, stops: set[str]) -> int:
    """The index of the last token of the expression that extends from beside `at`."""
    inward, outward = (OPENERS, CLOSERS) if step > 0 else (CLOSERS, OPENERS)
    depth = 0
    while True:
        word = words[at + step]
        if depth == 0 and (word in stops or word in outward):
            return at
        depth += (word in inward) - (word in outward)
        at += step


def guards_at(words: list[str], at: int, returns_bool: bool) -> list[tuple[int, int, set[bool]]]:
    """The first token, last token and forced values of each guard that this token marks."""
    word = words[at]
    if word == "if":
        return [(at + 2, reach(words, at + 1, 1, set()), {False, True})]
    if word == "?":
        return [(reach(words, at, -1, SEPARATORS), at - 1, {False, True})]
    if word == "return" and returns_bool and words[at + 1] not in ("true", "false"):
        return [(at + 1, reach(words, at, 1, {";"}), {False, True})]
    if word in ("&&", "||"):
        stops = SEPARATORS | {"||", word}
        return [(reach(words, at, -1, stops), at - 1, {word == "&&"}),
                (at + 1, reach(words, at, 1, stops), {word == "&&"})]
    return []


def find_guards(path: str) -> list[Guard]:
    source = Path(path).read_text()
    tokens = [match for match in TOKEN.finditer(source) if match["code"]]
    words = [token["code"] for token in tokens]
    found: dict[tuple[int, int, str], set[bool]] = {}
    function, returns_bool, depth = "", False, 0
    for at, word in enumerate(words):
        if depth == 0 and word == "(":
            function, returns_bool = words[at - 1], words[at - 2] == "bool"
        depth += (word in OPENERS) - (word in CLOSERS)
        for first, last, values in guards_at(words, at, returns_bool):
            span = (tokens[first].start(), tokens[last].end(), function)
            found.setdefault(span, set()).update(values)
    return [Guard(path, start, end, source.count("\n", 0, start) + 1, function,
                  " ".join(source[start:end].split()), tuple(sorted(values)))
            for (start, end, function), values in sorted(found.items())]


def instrument(path: str) -> str:
    source = Path(path).read_text()
    insertions = []
    for guard in find_guards(path):
        # Of two guards that start together, the longer one opens first.
        insertions.append((guard.start, -guard.end, f'guard_value("{guard.site}", '))
        insertions.append((guard.end, 0, ")"))
    for offset, _, text in sorted(insertions, reverse=True):
        source = source[:offset] + text + source[offset:]
    return f'_Bool guard_value(const char *site, _Bool value);\n#line 1 "{path}"\n{source}'


def rows_by_outcome(program: str) -> dict[tuple[str, bool], set[str]]:
    """For each site and value, the rows in which the unchanged guard has that value."""
    run = subprocess.run([program], capture_output=True, text=True)
    if run.returncode != 0:
        sys.exit(f"{program} fails with no guard removed; run `make test-unit` first")
    rows: dict[tuple[str, bool], set[str]] = {}
    row = ""
    for line in run.stdout.splitlines():
        if line.startswith("[ RUN      ] "):
            row = line.split("] ", 1)[1]
        elif line.startswith("guard "):
            _, site, value = line.split()
            rows.setdefault((site, value == "1"), set()).add(row)
    return rows


def is_caught(program: str, mutant: Mutant, rows: set[str]) -> bool:
    if not rows:
        return False
    environment = {**os.environ, "MUTANT": f"{int(mutant.value)}{mutant.guard.site}",
                   "CMOCKA_TEST_ABORT": "1", "ASAN_OPTIONS": "detect_leaks=0:symbolize=0"}
    run = subprocess.run([program, *sorted(rows)], env=environment, capture_output=True,
                         timeout=SECONDS_PER_MUTANT)
    if b"[ RUN      ] " not in run.stdout:
        sys.exit(f"{program} ran no row for {mutant.name}: {run.stderr.decode()}")
    return run.returncode != 0


def read_exemptions(path: str) -> set[str]:
    """Paragraphs, each a reason in lines that start with # and then the mutants' names."""
    names = set()
    for paragraph in Path(path).read_text().split("\n\n"):
        if not paragraph.startswith("#"):
            sys.exit(f"{path}: no reason is given for {paragraph}")
        names |= {line for line in paragraph.splitlines() if not line.startswith("#")}
    return names


def unlisted_erasers(sources: list[str]) -> list[str]:
    return [f"{path} erases data; add it to GUARDED_FILES in mk/guards.mk"
            for path in sorted(Path("src/controllers").rglob("*.c"))
            if str(path) not in sources and ERASING_CALL.search(path.read_text())]


def run_mutants(program: str, exemptions_path: str, sources: list[str]) -> int:
    guards = [guard for path in sources for guard in find_guards(path)]
    mutants = [Mutant(guard, value) for guard in guards for value in guard.values]
    rows = rows_by_outcome(program)

    def survives(mutant: Mutant) -> bool:
        changed_rows = rows.get((mutant.guard.site, not mutant.value), set())
        return not is_caught(program, mutant, changed_rows)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        survivors = [each for each, alive in zip(mutants, pool.map(survives, mutants)) if alive]
    exemptions = read_exemptions(exemptions_path)
    unexcused = [each for each in survivors if each.name not in exemptions]
    problems = unlisted_erasers(sources)
    problems += [f"{each.guard.path}:{each.guard.line}: no row fails for {each.name}"
                 for each in unexcused]
    problems += [f"{exemptions_path}: no such mutant survives: {name}"
                 for name in sorted(exemptions - {each.name for each in survivors})]
    for problem in problems:
        print(problem, file=sys.stderr)
    print(f"{len(guards)} guards, {len(mutants)} mutants: {len(mutants) - len(survivors)} caught, "
          f"{len(survivors) - len(unexcused)} exempt, {len(unexcused)} not caught")
    return 1 if problems else 0


def main() -> int:
    match sys.argv[1:]:
        case ["instrument", source, output]:
            Path(output).write_text(instrument(source))
            return 0
        case ["run", program, exemptions, *sources]:
            return run_mutants(program, exemptions, sources)
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
