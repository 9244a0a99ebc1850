"""Sending, to a webhook on loopback that is up, slow or down."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.processes import free_port, stop, until
from tests.support import json_record, read_notices, refusal, write, zeekml
from zeekml.incidents.incident import Severity
from zeekml.incidents.notice import status_notice
from zeekml.outputs import messages
from zeekml.outputs.messages import Messenger


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        self.heard, self.is_up, self.may_answer = [], True, threading.Event()
        self.may_answer.set()
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/s3cret"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.may_answer.wait(60)
        self.server.heard += [message] * (is_up := self.server.is_up)
        self.send_response(200 if is_up else 503)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(messages, "_FIRST_PAUSE", 0.01)
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def test_score_sends_by_severity_and_counts_what_a_dead_receiver_missed(webhook, attacked, model_folder):
    dead = f"json://127.0.0.1:{free_port()}/s3cret"
    result = zeekml("score", attacked, "--model", model_folder, "--json", f"--send=high={webhook.url}", "--send", dead)
    severe = [notice for notice in json.loads(result.stdout) if notice["severity"] == "high"]
    assert (
        [message["message"].splitlines()[0] for message in webhook.heard] == [notice["msg"] for notice in severe] != []
    )
    assert webhook.heard[0]["title"] == f"zeekml: Beacon on {severe[0]['host']} (high)"
    assert "6 notices did not reach receiver 2 (json)" in result.stderr
    assert "s3cret" not in result.stderr


def test_what_a_receiver_missed_is_sent_once_it_is_up_and_what_does_not_fit_is_counted(webhook, monkeypatch):
    monkeypatch.setattr(messages, "MAX_WAITING", 3)
    webhook.is_up, messenger = False, Messenger([webhook.url])
    for number in range(5):
        messenger.send(status_notice("Test", f"number {number}"))
    until(lambda: messenger.receivers[0].is_down)
    webhook.is_up = True
    until(lambda: len(webhook.heard) == 3)
    assert sorted(message["message"] for message in webhook.heard) == ["number 0", "number 1", "number 2"]
    assert "2 notices did not reach" in messenger.close(10)[0]


def test_a_receiver_hears_of_an_incident_once_it_has_become_severe_enough(webhook):
    messenger, slight = Messenger([f"high={webhook.url}"]), status_notice("Test", "it grew")
    severe = replace(slight, record=replace(slight.record, severity=Severity.HIGH))
    messenger.send(slight)
    messenger.send_if_worse(slight, severe)
    messenger.send_if_worse(severe, severe)
    assert (messenger.close(10), len(webhook.heard)) == ([], 1)


def test_text_from_a_log_is_no_markup_mention_or_link(webhook):
    messenger = Messenger([webhook.url])
    messenger.send(status_notice("Flows_Dropped", "<!channel> @all [a](http://b) `c`\x1b"))
    messenger.close(10)
    assert webhook.heard[0]["message"] == r"\x3c!channel\x3e \x40all \x5ba\x5d(http\x3a//b) \x60c\x60\x1b"


@pytest.mark.parametrize(
    ("text", "cause"), [("hihg=json://x", "not a severity"), ("nosuch://s3cret", "(nosuch) is not a URL")]
)
def test_a_wrong_receiver_is_refused_without_its_secret(text, cause, attacked, model_folder):
    said = refusal("score", attacked, "--model", model_folder, "--send", text)
    assert (cause in said, "s3cret" in said) == (True, False)


def test_a_slow_receiver_stalls_no_daemon_which_writes_the_form_it_reads_and_keeps_its_figures_true(
    webhook, sensor, attacked, tmp_path
):
    webhook.may_answer.clear()
    records = [json_record(record) for record in read_notices(attacked)]
    log = write(tmp_path / "conn.log", "".join(f"{json.dumps(record)}\n" for record in records))
    daemon = sensor.daemon("--follow", log, "--send", webhook.url)
    until(lambda: sensor.scored() == len(records))
    raised = [json.loads(line) for line in (tmp_path / "state/notice.log").read_text().splitlines()]
    assert (webhook.heard, sensor.metric("zeekml_messages", outcome="unsent")) == ([], len(raised))
    webhook.may_answer.set()
    until(lambda: {notice["msg"] for notice in raised} <= {each["message"].splitlines()[0] for each in webhook.heard})
    stop(daemon)
    stored = json.loads(zeekml("incidents", "--json", "--state", tmp_path / "state").stdout)
    assert [each["flows"] for each in stored] == [200, 200, 150, 150, 1, 2000]
    page = zeekml("host", stored[4]["host"], "--model", sensor.model, "--state", tmp_path / "state").stdout
    assert "1 flow, sending 2 GB" in page
