"""What a reading could not use as it stood."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

MAX_EXAMPLES = 10


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int  # 0 for a whole file
    cause: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}" if self.line else f"{self.file}: {self.cause}"


@dataclass
class Tally:
    """A count, with the earliest few examples."""

    count: int = 0
    examples: list[Problem] = field(default_factory=list)

    def add(self, count: int, problems: Iterable[Problem]) -> None:
        self.count += count
        self.examples = sorted([*self.examples, *islice(problems, MAX_EXAMPLES)])[:MAX_EXAMPLES]

    def add_lines(self, file: str, lines: list[int], cause: str) -> None:
        self.add(len(lines), (Problem(file, line, cause) for line in lines))


@dataclass
class Damage:
    skipped: Tally = field(default_factory=Tally)  # unreadable lines
    repeated: Tally = field(default_factory=Tally)  # copies of rows already read
    repaired: Tally = field(default_factory=Tally)  # impossible values in flows that were kept
    partial: Tally = field(default_factory=Tally)  # files that lack a column which detection uses
    files: Tally = field(default_factory=Tally)  # files that were refused, in a run that had others
    other_records: int = 0  # of other Zeek logs, which are not damage

    def add(self, other: Damage) -> None:
        for mine, theirs in zip(self._tallies().values(), other._tallies().values(), strict=True):
            mine.add(theirs.count, theirs.examples)
        self.other_records += other.other_records

    def take(self) -> Damage:
        """Return all that is counted so far, and start again."""
        taken = replace(self)
        vars(self).update(vars(Damage()))
        return taken

    def problems(self) -> list[Problem]:
        return [problem for tally in self._tallies().values() for problem in tally.examples]

    def describe(self) -> list[str]:
        lines = []
        for title, tally in self._tallies().items():
            if tally.count:
                lines += [f"{title}: {tally.count:,}", *(f"  {problem}" for problem in tally.examples)]
                if tally.count > len(tally.examples):
                    lines.append(f"  and {tally.count - len(tally.examples):,} more")
        return lines

    def _tallies(self) -> dict[str, Tally]:
        return {
            "Damaged lines skipped": self.skipped,
            "Repeated rows skipped": self.repeated,
            "Impossible values read as unset": self.repaired,
            "Files that lack a useful column": self.partial,
            "Files not read in full": self.files,
        }
