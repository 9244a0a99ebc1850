import html
import re
import subprocess

import numpy as np
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from tests.browsers import BROWSERS, open_browser
from tests.processes import until
from tests.support import refusal, write, zeekml
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def report(attacked, attacks, model_folder, tmp_path):
    log = write(tmp_path / "conn.log", attacked.read_text().replace(attacks["beacon"].flows["uid"][0], MARKUP))
    zeekml("report", log, "--model", model_folder, "--out", tmp_path / "report.html")
    return tmp_path / "report.html"


def test_markup_in_a_log_is_escaped(report):
    assert "&lt;/script&gt;&lt;img src=x" in report.read_text()
    assert MARKUP not in report.read_text()


@pytest.mark.parametrize("name", BROWSERS)
def test_in_a_browser_it_filters_links_and_prints_with_no_error_or_request(
    name, report, attacks, attacked, model_folder, tmp_path
):
    beacon, flood = attacks["beacon"].flows, attacks["flood"].flows
    with open_browser(name) as (browser, problems):

        def shown(selector):
            script = "return [...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
            return browser.execute_script(script, selector)

        def look_for(host):
            (field := shown("#host")[0]).clear()
            field.send_keys(f" {host}")
            return shown(".incident")

        def open_only(host, kind=""):
            Select(shown("#type")[0]).select_by_visible_text(kind or "all")
            (incident,) = look_for(host)
            shown("a.lane")[0].click()
            until(lambda: incident.find_elements(By.CSS_SELECTOR, ".timeline .errorbar"))
            return incident

        browser.get(report.as_uri())
        assert len(shown(".incident")) == 6
        assert [each.text for each in shown("h2")] == ["Hosts, the worst first", "Incidents", "The model"]
        assert shown(".host")[0].get_attribute("data-address") == attacks["upload"].flows["id.orig_h"][0]
        peaks = [float(each.text) for each in shown(".incident summary b")]
        assert (len(peaks), peaks) == (6, sorted(peaks, reverse=True))
        assert (len(shown(".figure.js-plotly-plot")), all(each.text for each in shown("figcaption"))) == (3, True)
        networks = {"10.0.1.1": 0, "203.0.113.0/24": 2, "203.0.113.0/28": 1, "203.0.": 2, "2001:db8::/32": 0}
        assert {network: len(look_for(network)) for network in networks} == networks
        assert browser.execute_script("return bitsOf('2001:db8::1')") == f"{0x20010DB8 << 96 | 1:0128b}"
        assert "probed 200 addresses" in open_only("10.0.9.177").text
        assert "150 times in 2 min" in open_only("10.0.0.3", "Flood").text
        text = open_only(flood["id.orig_h"][-1]).text
        assert "2,000 times (all failed) in 30 s" in text
        assert set(shown(".uids")[0].text.split()) < set(flood["uid"])
        open_only("203.0.113.77")
        assert "2G" in [each.get_attribute("textContent") for each in shown(".ytick")]

        browser.get("about:blank")
        browser.back()
        until(lambda: len(shown(".incident")) == (1 if shown("#host")[0].get_property("value") else 6))
        incident = open_only("203.0.113.9")
        assert browser.current_url.endswith(f"#{incident.get_attribute('id')}")
        assert incident.get_attribute("id") in zeekml("explain", incident.get_attribute("id")).stdout
        times = browser.execute_script("return arguments[0].data[0].x", shown(".timeline")[-1])
        gaps = np.diff(np.array([at[:-1] for at in times], "M8[ms]"))
        assert np.allclose(gaps.astype(float) / 1000, np.diff(beacon["ts"])[:99], atol=0.02)
        assert MARKUP in shown(".uids")[0].text
        copied = []
        for button in shown(".incident button"):
            button.click()
            copied.append(browser.execute_script("return getSelection().toString()"))

        look_for("")
        browser.execute_script(
            "addEventListener('beforeprint', () => window.printed = "
            "[...document.querySelectorAll('.rule')].filter((each) => each.checkVisibility()).length)"
        )
        browser.print_page()
        assert browser.execute_script("return window.printed") == 6
        browser.browsing_context.set_viewport(
            context=browser.current_window_handle, viewport={"width": 400, "height": 700}
        )
        until(lambda: browser.execute_script("return document.documentElement.scrollWidth") <= 400)
        dragged = "return [...document.querySelectorAll('.js-plotly-plot')].filter((plot) => plot._fullLayout.dragmode)"
        assert (
            browser.execute_script(dragged)
            == browser.execute_script("return performance.getEntriesByType('resource')")
            == []
        )
    assert problems == []
    assert len(subprocess.check_output(copied[0], shell=True, cwd=tmp_path).splitlines()) == len(beacon)
    allowlist = write(tmp_path / "allowlist", copied[2])
    assert "1 more muted" in zeekml("score", attacked, "--model", model_folder, "--allowlist", allowlist).stdout


def test_a_page_for_one_host_or_incident_tells_of_nothing_else(attacked, attacks, model_folder, tmp_path):
    def page(*options):
        zeekml("report", attacked, "--model", model_folder, "--out", tmp_path / "report.html", *options)
        return (tmp_path / "report.html").read_text().partition("<body>")[2]

    text = page("--host", guesser := attacks["guessing"].flows["id.orig_h"][0])
    first, _ = re.findall(r'class="incident" id="(\w+)"', text)
    assert set(re.findall(r"10\.0\.1\.\d+", text)) == {guesser}
    assert re.findall(r'class="incident" id="(\w+)"', page("--incident", first)) == [first]
    assert "no incident 'Z0'" in refusal("report", attacked, "--model", model_folder, "--incident", "Z0")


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
