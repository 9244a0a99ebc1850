"""Rows that do not mean what they seem to."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import Summarised, row
from zeekml.logs.flows import Direction

NOTHING_BACK = {"resp_bytes": 0, "resp_pkts": 0, "resp_ip_bytes": 0}
EMPTY = {"orig_bytes": 0, "resp_bytes": 0, "orig_pkts": 1, "resp_pkts": 1, "orig_ip_bytes": 40, "resp_ip_bytes": 40}


@pytest.fixture
def summarise():
    return Summarised()


@pytest.mark.parametrize(
    ("changes", "sent"),
    [
        ({"orig_bytes": 28_000_000, "orig_pkts": 5000, "orig_ip_bytes": 400_000}, 28_000_000),  # offload
        ({"orig_bytes": 2 * 10**9, "orig_pkts": 80, "missed_bytes": 2 * 10**9 - 96_000}, 2 * 10**9),  # shunting
        ({"proto": "unknown_transport", "orig_bytes": 0, "orig_pkts": 1000, "orig_ip_bytes": 1_420_000}, 1_400_000),
        ({"orig_bytes": 3 * 10**9}, 8 * 65_535),  # a wild sequence number
        ({"orig_bytes": 3 * 10**9, "history": "ShAdR", "orig_ip_bytes": 320, "missed_bytes": 3 * 10**9}, 0),
        ({"orig_bytes": 3 * 10**9, "orig_pkts": 0, "orig_ip_bytes": 0, "resp_pkts": 2}, 2 * 65_535),
        ({"orig_bytes": 5 * 10**6, "orig_pkts": "-", "resp_pkts": "-"}, 5 * 10**6),  # an export without packets
    ],
)
def test_a_size_is_believed_as_far_as_the_packets_could_have_carried_it(changes, sent, summarise):
    assert summarise([row(**changes)])[0]["call_sent"] == sent


@pytest.mark.parametrize(
    "changes",
    [
        {"proto": "icmp", "orig_p": 3, "resp_p": 3, "conn_state": "OTH", "history": "-", **NOTHING_BACK},
        {"proto": "icmp", "orig_p": 0, "resp_p": 8, "conn_state": "OTH", "history": "-", **NOTHING_BACK},
        {"conn_state": "RSTO", "history": "^hR", **EMPTY},  # backscatter that Zeek flipped
        {"orig_p": 443, "resp_p": 50_000, "conn_state": "OTH", "history": "R", **EMPTY},
        {"conn_state": "SH", "history": "SADF", **NOTHING_BACK},  # only the caller's half was seen
    ],
)
def test_answers_and_half_seen_calls_are_not_probes(changes, summarise):
    assert summarise([row(n, resp_h=f"93.{n}.0.1", **changes) for n in range(50)])[-1]["probed_hosts"] == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"conn_state": "S0", "history": "S", **EMPTY},
        {"conn_state": "OTH", "history": "F", **EMPTY},
        {"proto": "icmp", "orig_p": 8, "resp_p": 0, "conn_state": "OTH", "history": "-", **NOTHING_BACK},
    ],
)
def test_a_syn_a_stealthy_fin_and_a_ping_are_probes(changes, summarise):
    assert summarise([row(n, resp_h=f"93.{n}.0.1", **changes) for n in range(50)])[-1]["probed_hosts"] > 45


@settings(max_examples=30)
@given(port=st.sampled_from([22, 443, 3389, 8080]), client=st.integers(32_768, 65_535), size=st.integers(1, 10**5))
def test_a_server_logged_as_originator_reads_as_the_call_that_it_answered(port, client, size):
    midstream = {"conn_state": "OTH", "history": "DadA", "orig_pkts": 9}
    backwards = row(orig_p=port, resp_p=client, orig_bytes=size, **midstream)
    ends = {"orig_h": "93.184.216.34", "resp_h": "10.0.0.5", "local_orig": "F", "local_resp": "T"}
    right = row(orig_p=client, resp_p=port, orig_bytes=4000, resp_bytes=size, **ends, **midstream)
    turned, plain = (Summarised()([each])[0] for each in (backwards, right))
    assert (turned["direction"], turned["call_sent"]) == (Direction.INBOUND, size)
    assert turned == plain | {"is_turned": True}


def test_pieces_of_one_connection_are_one_call_and_a_new_handshake_is_another(summarise):
    pieces = [row(600 * n, conn_state="OTH", history="DadA") for n in range(1, 40)]
    found = summarise([row(), *pieces, row(24_000)])
    assert [each["flows"] for each in found[-2:]] == [1, 2]
    assert found[-2]["beats"] < 1
