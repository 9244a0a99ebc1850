"""`zeekml run --follow`, which also exercises all of the daemon but its link to Zeek."""

import gzip
import os
import resource
import shutil

import pytest

from tests.logs.test_forms import DNS
from tests.processes import stop, until
from tests.support import json_lines, read_notices, refusal, rows, tsv, write, zeekml
from zeekml.daemon.follow import Follower

NOTICES = "state/notice.log"


@pytest.fixture
def lines(attacked):
    text = attacked.read_text().splitlines(keepends=True)
    return "".join(text[:8]), text[8:-1]


def incidents(sensor):
    """The first notice of each."""
    return [each for each in sensor.notices(NOTICES) if each["src"] != "-" and not each["msg"].startswith("Much worse")]


def append(path, text):
    with path.open("a") as file:
        file.write("".join(text))


def test_rotation_and_a_restart_give_the_notices_of_one_run(sensor, lines, attacked, tmp_path):
    header, body = lines
    zeekml("score", attacked, "--model", sensor.model, "--notices", tmp_path / "expected.log")
    expected = read_notices(tmp_path / "expected.log")
    # The restart falls after the beacon's first calls, and before its notice.
    cut = [index for index, line in enumerate(body) if "\t203.0.113.9\t" in line][12]
    log = tmp_path / "conn.log"
    daemon = sensor.daemon("--follow", log)
    until(lambda: "waiting for" in sensor.get("/health")[1])
    append(log, [header, *body[:100], body[100][:30]])
    until(lambda: sensor.scored() == 100)
    append(log, [body[100][30:], *body[101:200]])
    log.rename(tmp_path / "conn.1.log")
    append(log, [header, *body[200:cut]])
    until(lambda: sensor.scored() == cut)
    stop(daemon)

    append(log, body[cut : cut + 50])
    log.rename(tmp_path / "conn.2.log")
    append(log, [header, *body[cut + 50 :]])
    sensor.daemon("--follow", log)
    until(lambda: sensor.scored() == len(body) - cut)
    notices = incidents(sensor)
    assert [(notice["note"], notice["dst"]) for notice in notices] == [(each["note"], each["dst"]) for each in expected]
    beacon, in_one_run = (next(each for each in found if "Beacon" in each["note"]) for found in (notices, expected))
    assert abs(float(beacon["ts"]) - float(in_one_run["ts"])) < 200  # forgetting the 12 calls would cost 10 min
    assert "called 203.0.113.9 on 443/tcp" in zeekml("explain", beacon["uid"], "--state", tmp_path / "state").stdout


def test_every_file_that_was_rotated_during_a_stop_is_read_and_repeats_count_once(sensor, lines, tmp_path):
    header, body = lines
    log = write(tmp_path / "spool/conn.log", header + "".join(body[:100]))
    (current := tmp_path / "logs/current").parent.mkdir()
    current.symlink_to(log.parent)
    daemon = sensor.daemon("--follow", current / "conn.log")
    until(lambda: sensor.scored() == 100)
    stop(daemon)

    def archive(name, rows):
        write(tmp_path / "logs/2026-01-06" / name, gzip.compress((header + "".join(rows)).encode()))

    archive("conn.08:00:00-09:00:00.log.gz", body[:900])
    archive("conn.09:00:00-10:00:00.log.gz", body[900:3000])
    archive("conn-summary.09:00:00-10:00:00.log.gz", body[950:960])
    archive("conn.10:00:00-11:00:00.log.gz", body[3000:3100])  # still being compressed
    write(tmp_path / "spool/conn.2026-01-06-10-00-00.log", header + "".join(body[3000:5000]))
    log.unlink()
    write(log, header + "".join(body[4990:]))
    sensor.daemon("--follow", current / "conn.log")
    until(lambda: sensor.scored() >= len(body) - 100 and sensor.is_healthy())
    assert (sensor.scored(), sensor.metric("zeekml_dropped_flows_total")) == (len(body) - 100, 10)
    assert len(incidents(sensor)) == 6


def test_a_follower_that_falls_behind_two_rotations_misses_no_file(tmp_path):
    follower, texts = Follower(log := write(tmp_path / "conn.log", tsv(rows(5))), {}), []
    follower.receive(0)
    for number in (1, 2):
        log.rename(tmp_path / f"conn.log.{3 - number}")
        texts.append(write(log, tsv(rows(5, first=100 * number))).read_text())
    assert [delivery.text for _ in range(8) if (delivery := follower.receive(0))] == texts
    assert follower.take_notices() == []


def test_damaged_rotated_files_are_named_and_hold_nothing_up(tmp_path):
    position = Follower(log := write(tmp_path / "conn.log", tsv(rows(5))), {}).receive(0).position
    log.rename(tmp_path / "conn.1.log")
    write(tmp_path / "conn.2.log.gz", gzip.compress(tsv(rows(900, first=100)).encode())[:400])
    ruined = write(tmp_path / "conn.3.log.gz", b"\x1f\x8b" + bytes(range(200)))
    os.utime(ruined, (position["changed"] + 1,) * 2)
    follower = Follower(write(log, tsv(rows(5, first=2000))), position)
    assert [delivery.name for _ in range(8) if (delivery := follower.receive(0))] == [
        f"{tmp_path}/conn.2.log.gz",
        str(log),
    ]
    assert sorted(notice.msg.split()[0][-13:] for notice in follower.take_notices()) == [
        "conn.2.log.gz",
        "conn.3.log.gz",
    ]


@pytest.mark.parametrize("content", [tsv([DNS], "dns"), json_lines([DNS] * 3)], ids=["tsv", "json"])
def test_a_log_of_another_kind_is_refused(content, sensor, tmp_path):
    log = write(tmp_path / "dns.log", content)
    assert "not a conn log" in refusal("run", *sensor.options, "--follow", log)


def test_a_crash_repeats_no_notice(sensor, attacked, tmp_path):
    daemon = sensor.daemon("--follow", attacked)
    flows = len(attacked.read_text().splitlines()) - 9
    until(lambda: sensor.scored() == flows and (tmp_path / "state/alerts.safetensors").exists())
    daemon.kill()
    daemon.wait()
    sensor.daemon("--follow", attacked)
    until(lambda: sensor.scored() == flows)
    assert (len(incidents(sensor)), len(sensor.notices(NOTICES))) == (6, 7)  # the beacon becomes much worse


def test_changes_behind_symbolic_links_reach_the_daemon(sensor, lines, tmp_path):
    rules, state = write(tmp_path / "etc/rules", ""), write(tmp_path / "disk/state/unrelated", "").parent
    (tmp_path / "state").symlink_to(state)
    (state / "allowlist").symlink_to(rules)
    sensor.model.symlink_to(real := sensor.model.rename(tmp_path / "disk/model"))
    shutil.copytree(real / "versions/1", real / "versions/2")
    sensor.daemon("--follow", write(tmp_path / "conn.log", lines[0]))
    until(sensor.is_healthy)
    write(tmp_path / "etc/draft", "type=Scan\n").replace(rules)
    zeekml("model", "use", 2, "--model", sensor.model)
    until(lambda: all(text in sensor.output("daemon") for text in ("now has 1 rule", "versions/2")))


def test_a_half_written_model_and_a_bad_allowlist_are_refused_and_good_ones_taken(sensor, lines, tmp_path):
    header, body = lines
    log = write(tmp_path / "conn.log", header)
    sensor.daemon("--follow", log)
    until(sensor.is_healthy)
    version = shutil.copytree(sensor.model / "versions/1", sensor.model / "versions/2")
    whole = (version / "tensors.safetensors").read_bytes()
    write(version / "tensors.safetensors", whole[:1000])
    write(sensor.model / "current", "2\n")
    write(tmp_path / "state/allowlist", "type=Scan\nport=https\n")
    until(lambda: sensor.notes(NOTICES) == ["Daemon_Problem"] * 2)
    assert "is damaged" in sensor.get("/health")[1]
    assert "allowlist:2: port must be" in sensor.get("/health")[1]
    append(log, body[:50])
    until(lambda: sensor.scored() == 50)

    write(version / "tensors.safetensors", whole)
    write(tmp_path / "state/allowlist", "type=Scan,Flood,Lateral_Movement\n")
    until(sensor.is_healthy)
    append(log, body[50:])
    until(lambda: sensor.scored() == len(body))
    assert sensor.notes(NOTICES)[2:] == ["Recovered", "Recovered", "Unusual_Transfer"]
    assert "versions/2" in zeekml("explain", sensor.notices(NOTICES)[-1]["uid"], "--state", tmp_path / "state").stdout


def test_a_full_disk_stops_no_scoring_and_loses_no_notice(sensor, lines, tmp_path):
    header, body = lines
    log = write(tmp_path / "conn.log", header)
    daemon = sensor.daemon("--follow", log)
    until(sensor.is_healthy)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (700, resource.RLIM_INFINITY))
    append(log, body)
    until(lambda: sensor.scored() == len(body) and "cannot save" in sensor.get("/health")[1])
    assert (tmp_path / NOTICES).read_text() == ""
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    until(sensor.is_healthy)
    assert len(incidents(sensor)) == 6
    zeekml("explain", sensor.notices(NOTICES)[0]["uid"], "--state", tmp_path / "state")


def test_json_is_followed_and_bad_rows_are_counted_and_named(sensor, tmp_path):
    log = write(tmp_path / "conn.log", json_lines(rows(5)) + "{broken\n" + json_lines(rows(2, 5)))
    sensor.daemon("--follow", log, "--notice-format", "tsv")
    (notice,) = until(lambda: sensor.notices(NOTICES))
    assert "conn.log:6: not a whole JSON record" in notice["msg"]
    assert (sensor.scored(), sensor.metric("zeekml_dropped_flows_total")) == (7, 1)
    assert "another zeekml daemon" in refusal("run", "--state", tmp_path / "state")


def test_a_log_that_is_cut_short_in_place_is_read_from_its_start(tmp_path):
    follower = Follower(log := write(tmp_path / "conn.log", tsv(rows(5))), {})
    follower.receive(0)
    write(log, tsv(rows(9, first=5)))
    assert until(lambda: follower.receive(0)).text == tsv(rows(9, first=5))


def test_rows_rotated_away_during_a_stop_and_a_log_that_stops_growing_are_notices(tmp_path, monkeypatch):
    position = Follower(log := write(tmp_path / "conn.log", tsv(rows(5))), {}).receive(0).position
    follower = Follower(write(log, tsv(rows(9, first=5))), position)
    monkeypatch.setattr("zeekml.daemon.follow.TRAFFIC_TIMEOUT", 0)
    for growth in ("", "", "", "row\n"):
        append(log, growth)
        follower.receive(0)
    assert [notice.kind for notice in follower.take_notices()] == ["Flows_Dropped", "Traffic_Stopped", "Recovered"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--zeek", "sensor.invalid"], "needs mutual TLS"),
        (["--follow", "/"], "is a folder"),
        (["--model", "none"], "no model"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(arguments, cause, sensor):
    assert cause in refusal("run", *sensor.options, *arguments)


def test_damaged_state_is_named_and_left_alone(sensor, tmp_path):
    state = write(tmp_path / "state/context.safetensors", "rubbish")
    assert f"{state} is damaged" in refusal("run", *sensor.options, "--state", state.parent)
    assert state.read_text() == "rubbish"
