import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from zeekml.logs.addresses import parse_address
from zeekml.logs.ipv4 import parse_ipv4

OCTETS = st.one_of(st.integers(0, 300).map(str), st.sampled_from(["", "00", "01", "+1", " 1", "1e1", "é", "/", ":"]))


@given(st.lists(st.one_of(st.none(), st.lists(OCTETS, min_size=3, max_size=5).map(".".join)), min_size=1))
def test_a_column_parses_as_its_cells_do_one_by_one(cells):
    def low_half(cell):
        try:
            return 0 if cell is None or ":" in cell else parse_address(cell)[1]
        except ValueError:
            return 0

    assert parse_ipv4(pl.Series(cells, dtype=pl.String)).tolist() == list(map(low_half, cells))
