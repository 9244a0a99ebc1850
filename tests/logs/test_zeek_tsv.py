import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zeekml.logs.zeek_tsv import escape


@pytest.mark.parametrize(
    ("value", "written"),
    [(b"", "(empty)"), (b"-", r"\x2d"), (b"(empty)", r"\x28empty)"), (b"a,b\\\t\xff\xc3\xa9", r"a,b\\\x09\xffé")],
)
def test_strings_are_written_as_zeek_writes_them(value, written):
    assert escape(value) == written


@given(st.binary(min_size=1))
def test_any_bytes_become_one_field_that_reads_back(value):
    written = escape(value).encode()
    assert not re.search(rb"[\x00-\x1f]", written)
    assert re.sub(rb"\\\\|\\x(..)", lambda m: bytes.fromhex(m[1].decode()) if m[1] else b"\\", written) == value
