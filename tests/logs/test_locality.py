import pytest

from tests.support import inspect, read, refusal, row, tsv, write
from zeekml.logs.flows import Direction
from zeekml.logs.locality import parse_local_nets


@pytest.mark.parametrize(
    ("local_nets", "orig", "resp", "marks", "expected"),
    [
        ([], "10.0.0.5", "8.8.8.8", "--", Direction.OUTBOUND),
        ([], "8.8.8.8", "192.168.0.1", "--", Direction.INBOUND),
        ([], "fd00::1", "fe80::1", "--", Direction.INTERNAL),
        ([], "10.0.0.5", "131.7.0.1", "FT", Direction.INBOUND),
        ([], "10.0.0.5", "10.0.0.255", "TT", Direction.MULTICAST),
        ([], "fe80::1", "ff02::fb", "FF", Direction.MULTICAST),
        (["131.7.0.0/16"], "10.0.0.5", "131.7.0.1", "TF", Direction.INBOUND),
        (["131.7.0.0/16,2001:db8::/48"], "2001:db8::1", "2001:db8:0:5::1", "FF", Direction.INTERNAL),
    ],
)
def test_local_nets_come_before_the_logs_marks_and_those_before_private_ranges(
    local_nets, orig, resp, marks, expected, tmp_path
):
    record = row(orig_h=orig, resp_h=resp, local_orig=marks[0], local_resp=marks[1], proto="udp", resp_bytes=0)
    flows = read(write(tmp_path / "conn.log", tsv([record])))
    assert parse_local_nets(local_nets).directions(flows).tolist() == [expected]


def test_networks_cfg_is_read_and_a_mistake_is_named_by_line(tmp_path):
    log = write(tmp_path / "conn.log", tsv([row()]))
    config = write(tmp_path / "networks.cfg", "# The site\n131.7.0.0/16   Campus\n\n[2001:db8::]/32\n")
    assert inspect(log, "--local-nets", config)["local_nets"][:3] == ["131.7.0.0/16", "2001:db8::/32", "10.0.0.0/8"]
    assert "networks.cfg:2: '131.7/16'" in refusal("inspect", log, "--local-nets", write(config, "\n131.7/16\n"))


def unmarked(tmp_path, pairs):
    records = [row(index, orig_h=orig, resp_h=resp, local_orig="F") for index, (orig, resp) in enumerate(pairs)]
    return write(tmp_path / "conn.log", tsv(records))


def test_a_sites_public_networks_are_worked_out_and_a_popular_server_is_not_among_them(tmp_path):
    browsing = [(f"131.7.{n % 4}.{n % 50 + 1}", "8.8.8.8" if n % 3 else f"{20 + n % 70}.1.1.1") for n in range(600)]
    visited = [(f"2a0{n % 9}::1", "2001:db8:0:7::80") for n in range(100)]
    assert inspect(unmarked(tmp_path, browsing + visited))["local_nets"] == ["131.7.0.0/22", "2001:db8:0:7::/64"]


def test_training_asks_when_the_site_is_unclear(tmp_path):
    log = unmarked(tmp_path, [(f"{20 + n % 30}.1.1.1", f"{60 + n % 29}.1.1.1") for n in range(1200)])
    assert "--local-nets" in refusal("train", log)
    assert inspect(log, "--local-nets", "0.0.0.0/2")["enough_to_train"]
