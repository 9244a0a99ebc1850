import os
import subprocess
import sys

import pytest

from tests.support import inspect, refusal, rows, tsv, write, zeekml


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "conn.log", tsv(rows(3)))


@pytest.fixture
def settings(tmp_path):
    return lambda text: write(tmp_path / "config-home" / "zeekml" / "settings.toml", text)


def test_an_option_comes_before_the_environment_and_that_before_the_file(settings, log, monkeypatch):
    settings('\ufefflocal_nets = ["10.1.0.0/16", "10.2.0.0/16"]\r\nmetrics-port = 0\r\n')
    assert inspect(log)["local_nets"] == ["10.1.0.0/16", "10.2.0.0/16"]
    monkeypatch.setenv("ZEEKML_LOCAL_NETS", "10.3.0.0/16")
    assert inspect(log)["local_nets"] == ["10.3.0.0/16"]
    assert inspect(log, "--local-nets", "10.4.0.0/16")["local_nets"] == ["10.4.0.0/16"]


def test_a_path_is_taken_from_the_files_own_folder(model_folder, tmp_path):
    (tmp_path / "elsewhere").symlink_to(model_folder)
    path = write(tmp_path / "site.toml", 'model = "elsewhere"')
    assert zeekml("model", "list", "--settings", path).stdout.startswith("*   1")


def test_networks_cfg_is_taken_from_the_files_own_folder(settings, log):
    write(settings('local-nets = ["networks.cfg", "192.0.2.0/24"]').with_name("networks.cfg"), "131.7.0.0/16 Campus")
    assert {"131.7.0.0/16", "192.0.2.0/24"} < set(inspect(log)["local_nets"])


def test_a_misspelt_variable_is_refused_and_a_foreign_one_is_named(log, monkeypatch):
    monkeypatch.setenv("ZEEKML_SERVICE_HOST", "10.0.0.1")
    assert "ZEEKML_SERVICE_HOST is not a setting" in zeekml("inspect", log).stderr
    monkeypatch.setenv("ZEEKML_LOCALNETS", "10.3.0.0/16")
    assert "did you mean ZEEKML_LOCAL_NETS?" in refusal("inspect", log)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("notices_per_dya = 3", "'notices-per-dya' is not a setting; did you mean 'notices-per-day'?"),
        ("[zeekml]\njobs = 2", "'zeekml' is not a setting"),
        ("jobs = 2.5", "jobs: '2.5' is not a valid"),
        ("notices-per-day = -1", "notices-per-day: -1.0 is not in the range"),
        ('model = ["a", "b"]', "model: it takes one plain value"),
        ('model = "~nouser/x"', "model: ~nouser/x: that user has no home folder"),
        ("model = /srv", "not TOML in UTF-8: Invalid value (at line 1"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(text, cause, settings, log):
    assert f"{settings(text)}: {cause}" in refusal("score", log)


@pytest.mark.parametrize(
    ("words", "offered"),
    [("zeekml mo", "plain,model"), ("zeekml score --sc", "plain,--scores"), ("zeekml score co", "file,co")],
)
def test_the_shell_is_offered_commands_options_and_files(words, offered):
    variables = {"_ZEEKML_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert subprocess.check_output([sys.executable, "-m", "zeekml"], env=os.environ | variables, text=True).split() == [
        offered
    ]
