"""Zeek's TSV logs, and tables exported from them."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.cells import SEPARATORS, Layout, split_cells, split_clean_block, unquoted
from zeekml.logs.columns import DEFAULT_ROW, INTERIM_PATHS, RAW, USED, ZEEK_COLUMNS, Names
from zeekml.logs.damage import Damage
from zeekml.logs.exports import has_decimal_commas, with_decimal_points
from zeekml.logs.flows import Flows
from zeekml.logs.lines import Block
from zeekml.logs.plain_rows import read_tsv

_MAX_TITLE_LINES = 50
# Comments, and rows of column names: files joined with cat have both in mid-stream.
_COMMENT_START, _VALUE = r"^\s*#", r"\d[.:]\d+[.:]\d|\d{9}"  # every flow has a time or an address
# Not every line that starts with #: a spreadsheet writes #N/A in a cell, and that row must be reported.
_COMMENT = re.compile(r"#(\s|$|separator|set_separator|empty_field|unset_field|path|open|close|fields|types)")


class DelimitedParser:
    """Turns lines into text cells under Zeek's column names, following each header that it meets."""

    def __init__(self, name: str, damage: Damage, names: Names) -> None:
        self._name, self._damage, self._names = name, damage, names
        self._has_decimal_commas = False
        self._layout: Layout | None = None
        self._path = "conn"
        self._in_other_log = False
        self._unset = "-"
        self._titles: list[int] = []
        self._headless: list[int] = []  # titles with so many cells and numbers that they must be flows
        self._refusal = "not a conn log: it has no header (#fields, or column names); with zeek-cut, add -m"

    def parse(self, blocks: Iterable[Block]) -> Iterator[pl.DataFrame | Flows]:
        """Plain rows come as flows."""
        for block in blocks:
            flows, rest = self._plain_rows(block) or (None, block)
            if flows is not None:
                yield flows
            for cells in self._split(rest) if rest.data else ():
                if self._layout and self._layout.quoted and not self._has_decimal_commas:
                    self._has_decimal_commas = has_decimal_commas(cells, self._layout.separator)
                yield with_decimal_points(cells) if self._has_decimal_commas else cells
        if self._layout is None:
            raise ZeekmlError(f"{self._name}: {self._refusal}")

    def _plain_rows(self, block: Block) -> tuple[Flows, Block] | None:
        if not self._layout or self._layout.quoted or self._in_other_log or self._unset != "-":
            return None
        columns = self._used(self._layout)
        return read_tsv(block, columns, len(self._layout.names)) if columns.keys() <= {*USED, "_path"} else None

    def _split(self, block: Block) -> Iterator[pl.DataFrame]:
        if (cells := self._clean_cells(block)) is not None:
            yield cells
            return
        chunk, start = block.lines, 0
        for index in (chunk["text"].str.contains(_COMMENT_START) | ~chunk["text"].str.contains(_VALUE)).arg_true():
            text = chunk["text"][index].strip()
            layout = _named_layout(text, self._names)
            if layout or _COMMENT.match(text):
                yield from self._rows(chunk[start:index])
                self._follow(text, layout)
                start = index + 1
        yield from self._rows(chunk[start:])

    def _follow(self, text: str, layout: Layout | None) -> None:
        if directive := re.fullmatch(r"#(path|unset_field)\W(.*)", text):
            if directive[1] == "path":
                self._path = directive[2].strip(SEPARATORS + " ")
            else:
                self._unset = directive[2]
        if layout is None:
            return
        missing, self._has_decimal_commas = self._names.missing(layout.names), False
        if missing and self._path == "conn":
            raise ZeekmlError(f"{self._name}: {_lacks(missing)}")
        # A site's filter may give its conn log any path, so columns decide; but interim logs have conn's columns.
        self._in_other_log = bool(missing) or self._path in INTERIM_PATHS
        if self._in_other_log:
            self._refusal = f"this is Zeek's {self._path!r} log, not a conn log"
        else:
            self._damage.skipped.add_lines(self._name, self._headless, "a row above the header that names its columns")
            self._layout, self._headless = layout, []

    def _rows(self, chunk: pl.DataFrame) -> Iterator[pl.DataFrame]:
        if self._in_other_log:
            self._damage.other_records += len(chunk)
            return
        if self._layout is None:
            chunk = self._after_titles(chunk)
        if self._layout and len(chunk):
            cells = split_cells(chunk, self._layout, self._used(self._layout), self._name, self._damage, self._unset)
            if len(cells):
                yield cells

    def _after_titles(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Pass over what stands above the header, unless rows of Zeek's default columns show that there is none."""
        for index, (line, text) in enumerate(chunk.iter_rows()):
            width = text.rstrip("\t").count("\t") + 1
            if re.match(DEFAULT_ROW, text) and width in (len(ZEEK_COLUMNS) - 1, len(ZEEK_COLUMNS)):
                self._damage.skipped.add_lines(self._name, self._titles, "not a row of a conn log")
                self._layout, self._headless = Layout("\t", list(ZEEK_COLUMNS[:width])), []
                return chunk[index:]
            if text.startswith(">== "):
                self._refusal = "this is zeekctl's connection summary, not a conn log"
            elif "\0" in text:
                self._refusal = "not a conn log: it is binary data (for a pcap, run zeek -r) or text that is not UTF-8"
            elif not self._titles and len(names := re.split(f"[{SEPARATORS}]", text)) > 2 and not text[0].isdigit():
                self._refusal = _lacks(self._names.missing(names))
            self._titles.append(line)
            if len(re.findall(rf"[{SEPARATORS}][\d.]+(?=[{SEPARATORS}])", text)) >= 4:
                self._headless.append(line)
            if len(self._titles) > _MAX_TITLE_LINES:
                raise ZeekmlError(f"{self._name}: {self._refusal}")
        return chunk.clear()

    def _clean_cells(self, block: Block) -> pl.DataFrame | None:
        if self._layout is None or self._in_other_log:
            return None
        return split_clean_block(block, self._layout, self._used(self._layout), self._unset)

    def _used(self, layout: Layout) -> dict[str, int]:
        return self._names.choose(tuple(layout.names))


def _named_layout(text: str, known: Names) -> Layout | None:
    """Return the layout that a #fields line or a row of column names gives."""
    if text.startswith("#fields") and text[7:8].isascii() and len(text) > 8:
        # IoT-23 adds its labels after spaces, within Zeek's last column.
        names = text[8:].rstrip(text[7]).split(text[7])
        return Layout(text[7], [name.partition("   ")[0] for name in names], quoted=text[7] != "\t")
    if "\0" in text:  # UTF-16, whose names would match by their letters
        return None
    layouts = []
    for separator in SEPARATORS:
        names = unquoted(text.rstrip(separator), separator)
        if len(chosen := known.choose(tuple(names))) >= 3 or (chosen.keys() & RAW[:2]):
            layouts.append(Layout(separator, names, quoted=True))
    # Splunk's `_raw` alone has no separator, and its rows have tabs within their quotes.
    return max(layouts, key=lambda layout: (len(layout.names), layout.separator == ","), default=None)


def _lacks(missing: list[str]) -> str:
    return f"not a conn log, or not a whole one: its header lacks {', '.join(missing)}; name others with --columns"
