"""Labelled tables as their publishers ship them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.cells import SEPARATORS, Layout, split_cells, unquoted
from zeekml.logs.columns import NAMES
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.flows import Flows, join
from zeekml.logs.formats import decompressed
from zeekml.logs.lines import read_blocks
from zeekml.logs.rows import UNSET_TEXT, check_rows
from zeekml.logs.sources import Source, Wanted, find_sources, open_file

# Its four full files have no header row.
_UNSW_NB15 = (
    "srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service Sload Dload Spkts Dpkts swin "
    "dwin stcpb dtcpb smeansz dmeansz trans_depth res_bdy_len Sjit Djit Stime Ltime Sintpkt Dintpkt tcprtt synack "
    "ackdat is_sm_ips_ports ct_state_ttl ct_flw_http_mthd is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm "
    "ct_src_ltm ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm attack_cat Label"
)
_TABLE_NAME = re.compile(r"[^.].*\.(csv|tsv|labeled)(\.\w+)?$|conn\.", re.IGNORECASE)
_LABEL_NAME = re.compile(r"(?i).*(label|attack|threat|malicious).*|(sub)?(class|category)|target")
# Addresses, times and row numbers, by name.
_IDENTITY_NAME = re.compile(
    r"(?i)(src|dst|source|destination)[ _.]?(ip|addr|address|mac)|ipv[46]_\w+_addr|(flow[ _])?id|uid|index|unnamed.*|"
    r"[sl]time|ts|timestamp|date|(start|end|last)[ _]?time"
)
# And by content, under any other name.
_IDENTITY_TEXT = r"^\d+(\.\d+){3}|^[0-9a-fA-F]*:[0-9a-fA-F]*:|^\d+[-/.]\d+[-/.]\d+"
_GROUPED_DIGITS = r"^[-+]?\d+([,.'\s]\d+)+$"
_IOT_23_GAP = "   "  # between its label columns, within Zeek's last one


@dataclass(frozen=True)
class Table:
    """A column may be in both `numbers` and `words`, with each cell in one of them."""

    name: str
    labels: pl.DataFrame
    numbers: pl.DataFrame
    words: pl.DataFrame
    flows: Flows | None  # of a conn log, which has no other columns

    def words_of(self, name: str) -> pl.Series:
        return self.words.get_column(name, default=pl.Series([]).clear(len(self.words))).cast(pl.String)


def column_key(name: str) -> str:
    return name.strip().lower()


def find_tables(argument: str) -> list[Source]:
    return find_sources([argument], Wanted(_TABLE_NAME, "table", "*.csv, *.tsv or *.labeled"))


def read_table(sources: list[Source], label: str, damage: Damage) -> Table:
    """Column names are put in lower case."""
    argument = sources[0].name + " and the files with it" * (len(sources) > 1)
    parts = [_convert(cells, source.name, label, damage) for source in sources for cells in _read_cells(source, damage)]
    if not (rows := sum(len(part.labels) for part in parts)) or damage.skipped.count > rows:
        raise ZeekmlError("\n".join([f"{argument}: no rows, or mostly unreadable ones", *damage.describe()]))
    logs = [part.flows for part in parts if part.flows is not None]
    if 0 < len(logs) < len(parts):
        raise ZeekmlError(f"{argument}: conn logs are mixed with other tables; give one kind")
    # A feature that only some files have would tell the files apart, and with them the attacks.
    shared = set.intersection(*(set(part.numbers.columns) for part in parts))
    if lacking := sorted({name for part in parts for name in part.numbers.columns} - shared):
        problem = Problem(argument, 0, f"not every file has these, so none is used: {', '.join(lacking)}")
        damage.partial.add(1, [problem])
    labels, numbers, words = (
        pl.concat([getattr(part, field) for part in parts], how="diagonal", rechunk=False)
        for field in ("labels", "numbers", "words")
    )
    flows = join(logs) if logs else None
    return Table(argument, labels, numbers.drop(lacking), words.drop(lacking, strict=False), flows)


def _read_cells(source: Source, damage: Damage) -> Iterator[pl.DataFrame]:
    with open_file(source.path) as file, decompressed(file) as stream:
        chunks = (block.lines for block in read_blocks(stream, source.name, damage))
        if (head := next(chunks, None)) is None:
            raise ZeekmlError(f"{source.name}: the file is empty")
        layout, heading = _find_layout(head["text"], source.name)
        columns, text = {name: index for index, name in enumerate(layout.names) if name}, pl.col("text")
        for chunk in chain([head], chunks):
            chunk = chunk.filter(~text.str.starts_with("#"), text.str.strip_chars("\ufeff") != heading)
            if heading.startswith("#fields") and _IOT_23_GAP in heading:
                chunk = chunk.with_columns(text.str.replace_all(_IOT_23_GAP, "\t", literal=True))
            if len(chunk) and len(cells := split_cells(chunk, layout, columns, source.name, damage)):
                yield cells


def _find_layout(lines: pl.Series, name: str) -> tuple[Layout, str]:
    """Return it with the line that names the columns, which may come again among the rows."""
    heading = next((line for line in lines if line.startswith("#fields") or not line.startswith("#")), "")
    text = heading.removeprefix("#fields\t").replace(_IOT_23_GAP, "\t") if heading.startswith("#") else heading
    separator = max(SEPARATORS, key=text.count)
    names = unquoted(text, separator)
    if text.lstrip().startswith(("{", "[")) or "\0" in text:
        raise ZeekmlError(f"{name}: not a table of rows and columns in UTF-8; evaluate reads CSV and TSV")
    if len(set(names) - {""}) < 3:
        raise ZeekmlError(
            f"{name}: its first line, {text[:40]!r}, does not name three columns; remove any title above them"
        )
    if sum(bool(re.fullmatch(r"[-+\d.eE]+", cell)) for cell in names[:-1]) > len(names) / 3:
        if len(names) != len(_UNSW_NB15.split()):
            raise ZeekmlError(f"{name}: its first row does not name the columns, and they are not UNSW-NB15's 49")
        names, heading = _UNSW_NB15.split(), ""
    # CICIDS2017 has one name twice, which pandas numbers in this way.
    seen, keys = Counter(["line"]), []
    for key in map(column_key, names):
        keys.append(f"{key}.{seen[key]}" if key and seen[key] else key)
        seen[key] += 1
    return Layout(separator, keys, quoted=not heading.startswith("#")), heading


def _convert(cells: pl.DataFrame, name: str, label: str, damage: Damage) -> Table:
    named = [column for column in cells.columns if column == label or _LABEL_NAME.fullmatch(column)]
    labels = cells.select("line", pl.col(named).str.strip_chars().fill_null("").cast(pl.Categorical))
    if not NAMES.missing(cells.columns):
        zeek = {key: cells.columns[place] for key, place in NAMES.choose(tuple(cells.columns)).items()}
        flows = check_rows(cells.select("line", **zeek), name, damage)
        kept = labels.filter(pl.col("line").is_in(flows["line"].copy()))
        return Table(name, kept, pl.DataFrame(), pl.DataFrame(), flows)
    numbers, words = [], [cells["line"]]
    for column in cells.drop("line", *named):
        if _IDENTITY_NAME.fullmatch(column.name):
            continue
        text = column.str.strip_chars()
        values = text.cast(pl.Float32, strict=False)
        if values.null_count() > text.null_count():
            hexadecimal = text.str.extract(r"^0[xX](\w+)$").str.to_integer(base=16, strict=False)
            values = values.fill_null(hexadecimal.cast(pl.Float32))
            text = text.set(values.is_not_null() | text.is_in(UNSET_TEXT).fill_null(True), None)
            if text.str.contains(_IDENTITY_TEXT).sum() > len(text) / 2:
                continue
            if len(grouped := text.str.contains(_GROUPED_DIGITS).arg_true()):
                raise ZeekmlError(
                    f"{name}:{cells['line'][grouped[0]]}: {column.name} {text[grouped[0]]!r} is ambiguous; "
                    "save numbers with a decimal point and no thousands separators"
                )
            words.append(text.cast(pl.Categorical))
        numbers.append(values)
    return Table(name, labels, pl.DataFrame(numbers), pl.DataFrame(words), None)
