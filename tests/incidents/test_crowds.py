from functools import partial

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import read_notices, zeekml
from zeekml.incidents.crowds import Crowds
from zeekml.incidents.incident import Incident
from zeekml.incidents.notice import Notice
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections
from zeekml.units import DAY, HOUR

NINE = MONDAY + 33 * HOUR
calls = partial(connections, np.random.default_rng(0), duration=1, sent=500, received=700)


def test_a_rollout_to_every_host_is_summarised_and_crowds_out_nothing(office, model_folder, tmp_path):
    rollout = [calls(NINE + host + 60 * np.arange(60), f"10.0.7.{host}", "203.0.113.50", 443) for host in range(1, 201)]
    implant = calls(NINE + 2 * HOUR + 50 * np.arange(60), "10.0.1.10", "198.18.0.9", 443)
    write_conn_log(tmp_path / "conn.log", office.hours(range(32, 38)), [*rollout, implant])
    output = zeekml(
        "score", tmp_path / "conn.log", "--model", model_folder, "--notices", tmp_path / "notice.log"
    ).stdout
    notices = read_notices(tmp_path / "notice.log")
    assert [notice["dst"] for notice in notices] == ["203.0.113.50"] * 3 + ["-", "-", "198.18.0.9", "-"]
    assert notices[-1]["msg"].startswith("197 more notices of type Beacon for calls to 203.0.113.50 on 443/tcp")
    assert output.endswith("; 197 more summarised.\n")
    listed = zeekml("explain", notices[-1]["sub"].split()[1].rstrip(";")).stdout
    assert listed.count("called 203.0.113.50") == 197


def test_a_continuing_incident_keeps_its_id_and_reminds_once_a_day(office, model_folder, tmp_path):
    implant = calls(NINE + 120 * np.arange(1800), "10.0.1.10", "198.18.0.9", 443)
    write_conn_log(tmp_path / "conn.log", office.hours(range(32, 96)), [implant])
    zeekml("score", tmp_path / "conn.log", "--model", model_folder, "--notices", tmp_path / "notice.log")
    notices = read_notices(tmp_path / "notice.log")
    assert len({notice["sub"].split(",")[0] for notice in notices}) == 1
    assert [notice["msg"].startswith("Still going on") for notice in notices] == [False, True, True]
    assert all(DAY <= gap < DAY + HOUR for gap in np.diff([float(notice["ts"]) for notice in notices]))


@settings(max_examples=60)
@given(
    events=st.lists(st.tuples(st.floats(0, 2 * HOUR), st.integers(0, 9), st.integers(0, 3)), min_size=1, max_size=150),
    cut=st.integers(0, 150),
)
def test_every_notice_is_raised_or_counted_in_a_summary_wherever_batches_are_cut(events, cut):
    times = NINE + np.cumsum([gap for gap, _, _ in events])
    notices = [
        Notice(
            ts,
            "ZeekML::Beacon",
            "",
            f"Z{index}",
            Incident(ts, ts),
            src=f"h{host}",
            dst=f"p{peer}",
            proto="tcp",
            evidence={"host": f"h{host}"},
        )
        for index, (ts, (_, host, peer)) in enumerate(zip(times, events, strict=True))
    ]

    def raised(*batches):
        crowds = Crowds()
        results = [crowds.admit(batch, batch[-1].ts, 1)[0] for batch in batches if batch]
        return [notice for result in results for notice in result] + crowds.finish(times[-1])

    whole = raised(notices)
    assert whole == raised(notices[:cut], notices[cut:])
    summarised = {notice.incident: int(notice.msg.split()[0]) for notice in whole if notice.kind == "Summary"}
    assert sum(summarised.values()) + sum(notice.kind == "Beacon" for notice in whole) == len(notices)
