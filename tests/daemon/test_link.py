"""The daemon against a stand-in that plays what a real Zeek 9.0 sent. record.py makes the recording."""

import json
import os
import queue
import re
import ssl
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.processes import stop, tls_context, until
from tests.support import read, refusal, zeekml

RECORDED = [json.loads(line) for line in Path(__file__).with_name("exchange.jsonl").read_text().splitlines()]


def parts(frame):
    """Return a message's head and body."""
    return [part["data"] for part in json.loads(frame)["data"][2]["data"][1]["data"]]


def recorded(sender, kind):
    frames = [entry["frame"] for entry in RECORDED if entry["from"] == sender][1:]
    return [frame for frame in frames if parts(frame)[0].startswith(kind)]


SUBSCRIPTION, ACKNOWLEDGEMENT = (entry["frame"] for entry in RECORDED[:2])
WELCOME, BATCHES = recorded("zeek", "welcome")[0], recorded("zeek", "batch")
LINK = parts(WELCOME)[0].split()[2]


class Call:
    """One connection from the daemon."""

    def __init__(self, socket):
        self.socket, self.ended = socket, threading.Event()
        assert socket.recv() == SUBSCRIPTION
        socket.send(ACKNOWLEDGEMENT)
        hello = socket.recv()
        self.link = parts(hello)[0].split()[2]
        assert hello.replace(self.link, LINK) == recorded("daemon", "hello")[0]

    def play(self, *frames):
        for frame in frames:
            self.socket.send(frame.replace(LINK, self.link))

    def heard_until(self, last):
        frames = []
        while last not in frames:
            frames.append(self.socket.recv(45))
        # Rows for zeekml.log alone come by the clock.
        return [frame for frame in frames if re.match(r"finding \S+ ZeekML", " ".join(parts(frame)))]

    def confirm(self, finding):
        raised = recorded("zeek", "raised")[0]
        self.play(raised.replace(parts(raised)[0].split()[1], parts(finding)[0].split()[1]))


@pytest.fixture
def calls(sensor):
    """Return a function that waits for the daemon's next connection."""
    arrived, taken = queue.Queue(), []

    def answer(socket):
        with suppress(ConnectionClosed):
            taken.append(call := Call(socket))
            arrived.put(call)
            call.ended.wait()

    context = tls_context(ssl.PROTOCOL_TLS_SERVER, sensor.make_secret())
    with serve(answer, "127.0.0.1", sensor.websocket_port, ssl=context, close_timeout=0.1) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield lambda: arrived.get(timeout=60)
        for call in taken:
            call.ended.set()


LAST_ACK = recorded("daemon", "ack")[-1]


def test_a_finding_is_sent_until_zeek_confirms_it_and_no_batch_is_scored_twice(sensor, calls, tmp_path):
    daemon = sensor.daemon("--record", tmp_path / "rows.log")
    (call := calls()).play(WELCOME, *BATCHES)
    (finding,) = call.heard_until(LAST_ACK)
    ours, theirs = (parts(frame)[1].split("\t") for frame in (finding, recorded("daemon", "finding")[0]))
    assert [ours[index] for index in (0, 5, 6, 8)] == [theirs[index] for index in (0, 5, 6, 8)]
    assert len(ours) == len(theirs)
    call.ended.set()

    (call := calls()).play(WELCOME, *BATCHES)
    assert call.heard_until(LAST_ACK) == [finding]
    stop(daemon)
    daemon = sensor.daemon("--record", tmp_path / "rows.log")
    (call := calls()).play(WELCOME, *BATCHES)
    assert call.heard_until(LAST_ACK) == [finding]
    call.confirm(finding)
    call.socket.close()

    (call := calls()).play(WELCOME)
    assert call.heard_until(LAST_ACK) == []
    assert len((tmp_path / "rows.log").read_text().splitlines()) == 3 + len(read(tmp_path / "rows.log")) == 203
    assert ours[3].partition(",")[0] in zeekml("score", tmp_path / "rows.log", "--model", sensor.model).stdout


def test_a_malformed_batch_is_counted_and_reported_and_the_rest_are_scored(sensor, calls):
    sensor.daemon()
    broken = BATCHES[0].replace("10.0.1.12", "10.0.", 3).replace("\\tS0", "", 2)
    (call := calls()).play(WELCOME, "{", "[]", re.sub(r"(batch \w+) \d+", r"\1 one", BATCHES[0]), broken, BATCHES[1])
    notes = [parts(frame)[1].split("\t")[0] for frame in call.heard_until(LAST_ACK)]
    assert sorted(notes) == ["ZeekML::Flows_Dropped", "ZeekML::Scan"]
    assert (sensor.scored(), sensor.metric("zeekml_dropped_flows_total", cause="unreadable")) == (197, 3)


def test_shadow_raises_nothing_in_zeek(sensor, calls):
    sensor.daemon("--shadow")
    (call := calls()).play(WELCOME, *BATCHES)
    assert call.heard_until(LAST_ACK) == []
    assert sensor.notes("state/notice.log") == ["Scan"]


def test_scripts_of_another_protocol_fail_the_health_check(sensor, calls):
    sensor.daemon()
    calls().play(WELCOME.replace("welcome 3", "welcome 1"))
    until(lambda: "speak protocol '1'" in sensor.get("/health")[1])
    assert sensor.get("/health")[0] == 503


def test_the_secret_is_closed_to_others_and_a_strangers_is_not_used(sensor):
    secret = sensor.make_secret()
    assert [path.stat().st_mode & 0o077 for path in (secret, secret.parent)] == [0, 0]
    if os.geteuid() != 0:
        pytest.skip("only root can make a stranger's folder")
    os.chown(secret.parent, 4321, 4321)
    assert f"secret in {secret.parent} is not for this user" in zeekml("doctor", *sensor.options, status=1).stdout


def test_broker_without_tls_is_refused():
    assert "only with mutual TLS" in refusal("doctor", "--transport", "broker")


def test_doctor_says_how_to_mend_each_failure(sensor):
    output = zeekml("doctor", *sensor.options, "--model", "none", status=1).stdout
    failures = [line for line in output.splitlines() if line.startswith("FAILED")]
    for line, remedy in zip(failures, ["zeekml train", "zeekml run", "local.zeek"], strict=True):
        assert remedy in line
