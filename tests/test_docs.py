"""The examples in the README and the docs."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import write, zeekml
from tests.training.test_evaluate import table
from zeekml.commands.main import main

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))}
# These never end, need a server or the full data sets, or have tests of their own. Their options are still checked.
ONLY_PARSED = re.compile(r"zeekml (run|doctor|demo)|--cluster|--jobs|--remember|s3://|UNSW-NB15_|MachineLearningCVE")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(), re.DOTALL | re.MULTILINE)


def commands(name):
    return [line for block in blocks(name, "sh") for line in block.splitlines() if line.startswith("zeekml ")]


@pytest.fixture
def home(monday, attacked, model_folder, tmp_path, monkeypatch, quick_training):
    """A user's folder, with a model already trained."""
    for day, log in (("monday", monday), ("tuesday", attacked)):
        write(tmp_path / day / "conn.log", log.read_bytes())
    for name, seed in (("train.csv", 0), ("test.csv", 1)):
        write(tmp_path / name, table(400, 40, seed).write_csv())
    for name in ("ca.pem", "daemon.pem", "daemon.key"):
        write(tmp_path / name, "")
    shutil.copytree(model_folder, tmp_path / "data-home/zeekml/model")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", list(filter(commands, PAGES)))
def test_each_command_runs(name, home):
    uids = []
    for line in commands(name):
        line = line.replace("/opt/zeek/logs", "monday").replace("UID", uids[0] if uids else "UID")
        command, *arguments = shlex.split(line.removesuffix(" &"), comments=True)[1:]
        if ONLY_PARSED.search(line):
            main.commands[command].make_context(command, arguments)
        else:
            uids += re.findall(r"  uid (\S+)", zeekml(command, *arguments).stdout)


def test_the_python_example_finds_the_attacks(home, capsys):
    [example] = [block for name in PAGES for block in blocks(name, "python")]
    exec(example, {})
    assert "Beacon" in capsys.readouterr().out


def test_the_settings_and_allowlist_examples_are_accepted(home):
    write(Path("site.toml"), blocks("commands.md", "toml")[0])
    assert "192.0.2.0/24, 10.0.0.0/8" in zeekml("inspect", "monday", "--settings", "site.toml").stdout
    write(Path("columns.toml"), blocks("logs.md", "toml")[0])
    zeekml("inspect", "monday", "--settings", "columns.toml")
    write(Path("rules"), "".join(re.findall(r"^(?:src|dst)=.*\n", PAGES["tuning.md"].read_text(), re.MULTILINE)))
    assert "has 2 rules" in zeekml("mute", "--list", "--allowlist", "rules").stdout


@pytest.mark.parametrize("unit", sorted(ROOT.glob("docker/*.service")), ids=lambda path: path.name)
def test_each_units_command_has_only_real_options(unit):
    command, *arguments = re.search(r"ExecStart=\S+ (.*)", unit.read_text())[1].split()
    assert main.commands[command].make_context(command, arguments).params


@pytest.mark.parametrize("name", PAGES)
def test_each_link_leads_to_a_file_and_a_heading(name):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text()):
        text = (PAGES[name].parent / (path or name)).read_text(errors="replace")
        headings = [
            re.sub("[.,']", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        ]
        assert not anchor or anchor in headings, (path, anchor)
