from tests.support import START, inspect, row, rows, tsv, write, zeekml


def test_inspect_counts_what_the_log_holds(tmp_path):
    late = rows(5, first=20_000, orig_h="fd00::1", resp_h="2001:db8::1", service="-", resp_p=8443)
    log = write(tmp_path / "conn.log", tsv([*rows(10), row(10, resp_p="x"), *late]))
    report = inspect(log)
    assert (report["flows"], report["skipped"], report["bytes"]) == (15, 1, 15 * 4500)
    assert (report["first"], report["last"]) == (START, START + 20_004)
    assert (report["local_hosts"], report["services"]) == (2, {"ssl": 10, "8443/tcp": 5})
    assert report["gaps"] == [[START + 20, START + 20_000]]
    assert not report["enough_to_train"]
    text = zeekml("inspect", log).stdout
    assert "2025-06-15 15:07:00 UTC to 2025-06-15 20:40:00 UTC" in text
    assert "at least 1,000 are needed" in text


def test_a_days_log_is_enough(monday):
    assert inspect(monday)["enough_to_train"]


def test_a_service_name_cannot_steer_the_terminal(tmp_path):
    log = write(tmp_path / "conn.log", tsv([row(service="\x1b]0;x\x07")]))
    assert "\\x1b]0;x\\x07 (100%)" in zeekml("inspect", log).stdout
