import html
import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.support import write, zeekml
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def report(attacked, attacks, model_folder, tmp_path):
    log = write(tmp_path / "conn.log", attacked.read_text().replace(attacks["beacon"].flows["uid"][0], MARKUP))
    zeekml("report", log, "--model", model_folder, "--out", tmp_path / "report.html")
    return tmp_path / "report.html"


def test_markup_in_a_log_is_escaped(report):
    assert "&lt;/script&gt;&lt;img src=x" in report.read_text()
    assert MARKUP not in report.read_text()


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_in_a_browser_it_filters_and_opens_incidents_with_no_error_or_request(
    report, attacks, attacked, model_folder, tmp_path
):
    problems, beacon = [], attacks["beacon"].flows
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=offline).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: problems.append(what))
        page.on("request", lambda request: request.url == report.as_uri() or problems.append(request.url))
        page.goto(report.as_uri())
        shown = page.locator(".incident:visible")
        peaks = list(map(float, shown.locator("summary b").all_inner_texts()))
        assert (len(peaks), peaks) == (6, sorted(peaks, reverse=True))
        page.select_option("#type", "Flood")
        assert shown.count() == 2
        page.select_option("#type", "")
        page.fill("#host", "10.0.1.1")
        assert shown.count() == 0
        for network, count in (("203.0.113.0/24", 2), ("203.0.113.0/28", 1), ("203.0.", 2), ("2001:db8::/32", 0)):
            page.fill("#host", network)
            assert shown.count() == count
        assert page.evaluate("bitsOf('2001:db8::1')") == f"{0x20010DB8 << 96 | 1:0128b}"
        page.fill("#host", "203.0.113.77")
        page.emulate_media(media="print")
        assert shown.locator(".rule").evaluate("rule => rule.checkVisibility()")
        page.emulate_media(media="screen")
        shown.locator("summary").click()
        shown.locator(".timeline .errorbar").first.wait_for(state="attached")
        assert "2G" in shown.locator(".timeline").last.locator(".ytick").all_text_contents()
        page.goto("about:blank")
        page.go_back()
        page.wait_for_function("() => document.getElementById('shown').value == '1 of 6'")
        page.fill("#host", "203.0.113.9")
        shown.locator("summary").click()
        shown.locator(".timeline .errorbar").first.wait_for(state="attached")
        gaps = np.diff(
            np.array([at[:-1] for at in shown.locator(".timeline").last.evaluate("plot => plot.data[0].x")], "M8[ms]")
        )
        assert np.allclose(gaps.astype(float) / 1000, np.diff(beacon["ts"])[:99], atol=0.02)
        assert f"Flows: {len(beacon)} in" in shown.inner_text()
        assert MARKUP in shown.locator(".uids").inner_text()
        shown.locator("button").click()
        allowlist = write(tmp_path / "allowlist", page.evaluate("getSelection().toString()"))
        assert page.locator(".figure.js-plotly-plot").count() == 3
    assert problems == []
    assert "1 more muted" in zeekml("score", attacked, "--model", model_folder, "--allowlist", allowlist).stdout


def test_the_page_has_the_warnings_that_score_gives(monday, attacked, model_folder, tmp_path):
    def page(log, *options):
        zeekml("report", log, "--model", model_folder, "--out", tmp_path / "report.html", *options)
        return html.unescape((tmp_path / "report.html").read_text())

    cut = write(tmp_path / "conn.log", monday.read_bytes()[:-500])
    warnings, text = zeekml("score", cut, "--model", model_folder).stderr.splitlines(), page(cut)
    assert len(warnings) >= 2
    assert [warning for warning in warnings if warning not in text] == []
    assert "muted every incident" in page(attacked, "--allowlist", write(tmp_path / "rules", "src=0.0.0.0/0"))


def test_a_thousand_incidents_stay_under_10_mb(model_folder, tmp_path):
    random, hosts = np.random.default_rng(0), np.arange(1100).repeat(110)
    ts = MONDAY + 200_000 + hosts / 10 + 30 * np.tile(np.arange(110), 1100)
    sources, targets = ([f"{start}.{host // 250}.{host % 250}" for host in hosts] for start in ("10.7", "198.18"))
    write_conn_log(tmp_path / "conn.log", [connections(random, ts, sources, targets, 443, sent=1234)])
    zeekml("report", tmp_path / "conn.log", "--model", model_folder, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert (page.count('<details class="incident"'), "not listed: 100." in page) == (1000, True)
    assert len(page.encode()) < 10_000_000
