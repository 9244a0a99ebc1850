"""What can be checked of the scripts without Zeek."""

import configparser
import re
from pathlib import Path

import pytest
import zeekscript

from tests.processes import SCRIPTS
from tests.support import zeekml
from zeekml.daemon.protocol import DAEMON_TOPIC, HEADER, VERSION, ZEEK_TOPIC
from zeekml.incidents.naming import Type


@pytest.mark.parametrize("path", sorted(SCRIPTS.glob("*.zeek")), ids=lambda path: path.name)
def test_each_script_parses_and_is_loaded(path):
    script = zeekscript.Script(str(path))
    assert script.parse(), script.get_error()
    assert path.stem == "__load__" or f"@load ./{path.stem}\n" in (SCRIPTS / "__load__.zeek").read_text()


def test_the_command_and_zkg_name_the_scripts():
    meta = configparser.ConfigParser()
    meta.read(SCRIPTS.parent / "zkg.meta")
    assert SCRIPTS.parent / meta["package"]["script_dir"] == SCRIPTS
    assert (Path(zeekml("scripts").stdout.strip()) / "main.zeek").read_text() == (SCRIPTS / "main.zeek").read_text()


def test_both_sides_agree_on_names_columns_and_notice_types():
    text = "".join(path.read_text() for path in SCRIPTS.glob("*.zeek"))
    assert all(f'= "{value}";' in text for value in (VERSION, DAEMON_TOPIC, ZEEK_TOPIC))
    arguments = re.search(r"rows \+= cat_sep\((.*?);", text, re.DOTALL)[1].split(",")[2:]
    columns = [name.removeprefix("id.") for name in HEADER.splitlines()[-1].split("\t")[1:]]
    assert [re.search(r"\$(\w+)", argument)[1] for argument in arguments] == columns
    assert all(f"\t\t{kind.name},\n" in text for kind in Type)
