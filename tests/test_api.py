import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zeekml as api
from tests.support import read, row, rows, tsv, write, zeekml
from zeekml.logs.columns import NAMES, ZEEK_COLUMNS, ZEEK_TYPES
from zeekml.logs.pandas_frames import from_pandas
from zeekml.logs.reader import FrameLog


def as_zat_reads(path):
    kinds = {"port": "UInt16", "count": "UInt64", "time": "float", "interval": "float"}
    types = {name: kinds.get(kind, "category") for name, kind in ZEEK_TYPES.items()} | {"uid": "string"}
    frame = pd.read_csv(path, sep="\t", names=ZEEK_COLUMNS, dtype=types, comment="#", na_values="-")
    times = {"ts": pd.to_datetime(frame["ts"], unit="s"), "duration": pd.to_timedelta(frame["duration"], unit="s")}
    return frame.assign(**times).set_index("ts")


def test_a_path_our_frame_and_zats_score_as_the_command_does(attacked, model_folder, tmp_path):
    output = zeekml(
        "score", attacked, "--model", model_folder, "--scores", tmp_path / "scores.parquet", "--json"
    ).stdout
    scores, notices = pl.read_parquet(tmp_path / "scores.parquet"), json.loads(output)
    assert len(notices) == 6
    for traffic in (attacked, api.read_logs(attacked), as_zat_reads(attacked)):
        scored = api.load(model_folder).score(traffic)
        assert scored.notices["msg"].tolist() == [notice["msg"] for notice in notices]
        assert scored.flows["uid"].tolist() == scores["uid"].to_list()
        assert np.array_equal(scored.flows["score"], scores["score"])


def test_training_on_a_frame_gives_the_commands_model(monday, model_folder, tmp_path):
    assert api.train(api.read_logs(monday), device="cpu").save(tmp_path / "model") == 1
    ours, theirs = ((folder / "versions/1/model.json").read_text() for folder in (tmp_path / "model", model_folder))
    assert ours == theirs


@settings(max_examples=15)
@given(
    hosts=st.lists(st.ip_addresses().map(str), min_size=1, max_size=5),
    service=st.sampled_from(["-", "dns", "ssl,http"]),
    local=st.sampled_from("TF-"),
    size=st.integers(0, 10**14),
)
def test_flows_come_back_from_a_frame_as_they_went_in(hosts, service, local, size, tmp_path):
    records = [
        row(at, orig_h=host, service=service, local_orig=local, orig_bytes=size) for at, host in enumerate(hosts)
    ]
    log = write(tmp_path / "conn.log", tsv(records))
    [flows] = FrameLog(from_pandas(api.read_logs(log), NAMES), NAMES)
    flows["line"] = 0
    assert np.array_equal(flows, read(log))


def test_damage_is_a_warning_and_a_wrong_input_is_a_clear_error(model_folder, tmp_path):
    with pytest.warns(UserWarning, match="conn.log:7: id.resp_h '10.0.' is not an address"):
        frame = api.read_logs(write(tmp_path / "conn.log", tsv([*rows(3), row(3, resp_h="10.0.")])))
    model = api.load(model_folder)
    assert model.score(frame).notices.empty
    with pytest.raises(api.ZeekmlError, match="it lacks conn_state"):
        model.score(frame.drop(columns="conn_state"))
    with pytest.raises(api.ZeekmlError, match="no flows"):
        model.score(frame.head(0))
