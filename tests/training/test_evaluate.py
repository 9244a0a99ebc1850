import gzip
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.support import SHARED, needs_shared, refusal, write, zeekml
from zeekml.models.device import prepare_device
from zeekml_training.evaluation import experiments
from zeekml_training.evaluation.dataset import load_dataset
from zeekml_training.evaluation.results import METRICS
from zeekml_training.evaluation.sensor import SensorTrial
from zeekml_training.evaluation.tables import _UNSW_NB15, find_tables

pytestmark = pytest.mark.usefixtures("quick_training")


@pytest.fixture(autouse=True)
def _quick_experiments(monkeypatch):
    monkeypatch.setattr(experiments, "BASELINE", replace(experiments.BASELINE, steps=160))
    monkeypatch.setattr(experiments, "_TIMED_ROWS", 256)


def table(normal, attacks, seed=0):
    """Attacks send far more than they receive."""
    random, count = np.random.default_rng(seed), normal + attacks
    size, is_attack = random.lognormal(5, 1, count).round(), np.arange(count) >= normal
    return pl.DataFrame(
        {
            "Src IP": np.where(is_attack, "203.0.113.9", "10.0.0.5"),
            "seen": 1.5e9 + np.arange(count),
            "port": random.choice([53, 80, 443], count),
            "proto": random.choice(["tcp", "udp"], count),
            "sent": size * np.where(is_attack, 500, 1),
            "received": (size * random.uniform(2, 3, count)).round(),
            "twice received": 0.0,
            "attack_cat": np.where(is_attack, "Exfiltration", "Normal"),
            "Label": is_attack.astype(int),
        }
    ).with_columns((2 * pl.col("received")).alias("twice received"))


@pytest.fixture
def tables(tmp_path):
    return write(tmp_path / "train.csv", table(600, 40).write_csv()), write(
        tmp_path / "test.csv", table(300, 60, 1).write_csv()
    )


def evaluate(*arguments, label="Label"):
    return json.loads(zeekml("evaluate", *arguments, "--label", label, "--json", "--seeds", 1).stdout)


def dataset(train, test, label="Label"):
    return load_dataset([find_tables(str(each)) for each in (train, test, train)], label, (), False)


def test_each_detector_and_the_ensemble_get_every_metric_with_its_spread(tables, tmp_path):
    result = zeekml("evaluate", *tables, "--label=label", "--json", "--seeds=2", "--plots", tmp_path / "plots.html")
    results = json.loads(result.stdout)
    assert list(results) == ["sovae", "cnn_bilstm_ae", "ensemble"]
    assert all(set(found["spread"]) == set(METRICS) <= set(found) for found in results.values())
    assert results["ensemble"]["recall"] == 1
    assert results["ensemble"]["fpr"] < 0.15
    assert results["ensemble"]["recall_by_class"] == {"Exfiltration": pytest.approx(results["ensemble"]["recall"])}
    assert results["cnn_bilstm_ae"]["pruned"]["twice received"] == ["sent", pytest.approx(0.99, abs=0.01)]
    assert "Left out 40 attack rows of TRAIN" in result.stderr
    assert "Ensemble: confusion matrix" in (tmp_path / "plots.html").read_text()


def test_the_test_table_moves_no_threshold(tables, tmp_path):
    """Whatever attacks stand beside them, the same normal rows get the same verdicts."""
    fewer = write(tmp_path / "fewer.csv", table(300, 60, 1).head(302).write_csv())
    assert evaluate(tables[0], fewer)["ensemble"]["fpr"] == evaluate(*tables)["ensemble"]["fpr"] > 0


def test_labels_addresses_and_times_are_never_inputs_whatever_their_names(tables, tmp_path):
    assert dataset(*tables).features == ("port", "proto", "sent", "received", "twice received")
    disguised = (
        table(600, 40)
        .rename({"Src IP": "who", "attack_cat": "verdict"})
        .with_columns(when=pl.lit("14/02/2018 08:31:01"))
    )
    path = write(tmp_path / "disguised.csv", disguised.write_csv())
    assert dataset(path, path).features == dataset(*tables).features


def test_files_as_publishers_ship_them_give_the_same_rows(tables, tmp_path):
    clean = table(600, 40).with_columns(pl.col("port").cast(pl.String).replace("443", "0x01bb"))
    header = ", ".join(clean.columns) + "\r\n"
    first, second = (
        part.write_csv(include_header=False, line_terminator="\r\n") for part in (clean[:300], clean[300:])
    )
    write(tmp_path / "days" / "1.csv", "\ufeff" + header + first + ",,,,,,,,\r\n" + header)
    write(tmp_path / "days" / "2.csv.gz", gzip.compress((header + second).encode()))
    assert np.array_equal(dataset(tmp_path / "days", tables[1]).train, dataset(*tables).train)


def test_infinity_blanks_and_junk_are_scored_and_junk_is_reported(tables, tmp_path):
    odd = table(300, 60, 1)["sent"].cast(pl.String)
    path = write(
        tmp_path / "odd.csv",
        table(300, 60, 1).with_columns(odd.scatter([0, 1, 2, 3], ["Infinity", "", "NaN", "lots"])).write_csv(),
    )
    result = zeekml("evaluate", tables[0], path, "--label=Label", "--seeds=1", "--json")
    assert "sent is taken as blank in 1 row where it is not a number, such as 'lots' on line 5" in result.stderr
    assert json.loads(result.stdout)["ensemble"]["auc"] > 0.95


@needs_shared
def test_unsw_nb15_needs_no_header_row(tmp_path):
    sample = SHARED / "data/papers/unsw-nb15/validation.csv.gz"
    header, _, body = gzip.decompress(sample.read_bytes()).decode().partition("\n")
    bare = write(tmp_path / "UNSW-NB15_1.csv", body.replace(",Normal,", ",,"))
    assert header.split(",") == _UNSW_NB15.split()
    assert np.array_equal(dataset(bare, bare).test, dataset(sample, sample, "attack_cat").test)


def test_a_labelled_conn_log_is_judged_on_the_sensors_features(monday, attacked, attacks, tmp_path):
    uids = {uid: name for name, attack in attacks.items() for uid in attack.flows["uid"]}

    def labelled(line):
        if line.startswith("#"):
            return line + "   label   detailed-label" * line.startswith("#fields")
        return line + (f"   Malicious   {uids[uid]}" if (uid := line.split("\t")[1]) in uids else "   Benign   -")

    path = write(tmp_path / "conn.log.labeled", "\n".join(map(labelled, attacked.read_text().splitlines())))
    ensemble = evaluate(monday, path, label="label")["ensemble"]
    assert set(ensemble["recall_by_class"]) == set(attacks)
    assert ensemble["recall_by_class"]["scan"] > 0.9


def test_the_paper_preset_and_its_experiments_run(tables):
    options = [f"--experiment={name}" for name in ("ablation", "contamination", "quantization", "timing")]
    results = evaluate(*tables, "--preset=paper", "--detectors=all", "--window=4", *options)
    assert results["sovae"]["auc"] > 0.9
    found = results["experiments"]
    assert list(found["ablation"]) == ["vae", "som", "vae+som", "vae+fs", "som+fs", "vae+som+fs"]
    assert found["ablation"]["vae+som+fs"]["auc"] == results["sovae"]["auc"]
    assert found["contamination"]["5%"]["recall"] < results["ensemble"]["recall"]
    assert found["quantization"]["pca"] <= found["quantization"]["raw"] * 1.01
    assert "cnn_bilstm_ae 512" in found["timing"]


def test_the_baselines_run(tables):
    found = evaluate(*tables, "--detectors=lstm_ae", "--experiment=baselines")["experiments"]["baselines"]
    assert [name for name in found if found[name]["auc"] > 0.8] == ["isolation_forest", "vae", "denoising_autoencoder"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table(300, 0).write_csv(), "TEST has no attack rows"),
        (table(300, 9).drop("sent").write_csv(), "lacks the column 'sent'"),
        (table(300, 9).drop("Label").write_csv(), "has no column 'label' for --label; likely ones are: attack_cat"),
        (table(300, 9).write_csv(include_header=False), "does not name the columns"),
        (table(300, 9).write_ndjson(), "evaluate reads CSV and TSV"),
        ("Flows by day\n" + table(300, 9).write_csv(), "remove any title"),
        (table(300, 9).write_csv(separator=";", decimal_comma=True), "is ambiguous; save numbers with a decimal point"),
        ("", "the file is empty"),
    ],
    ids=range(8),
)
def test_an_unusable_table_is_a_clear_error(content, cause, tables, tmp_path):
    assert cause in refusal("evaluate", tables[0], write(tmp_path / "bad.csv", content), "--label=Label")


def test_the_f1s_are_those_of_each_paper(tables):
    """The test table has 300 normal rows and 60 attacks."""
    found = evaluate(*tables, "--detectors=sovae")["ensemble"]
    recall, fpr = found["recall"], found["fpr"]
    caught, false = 60 * recall, 300 * fpr
    attack_f1, normal_f1 = 2 * caught / (60 + caught + false), 2 * (300 - false) / (660 - false - caught)
    assert false > 0
    assert found["attack_f1"] == pytest.approx(attack_f1)
    assert found["weighted_f1"] == pytest.approx((attack_f1 + 5 * normal_f1) / 6)
    assert found["balanced_f1"] == pytest.approx(2 * recall / (1 + recall + fpr))


def test_a_flood_that_passed_for_normal_in_training_is_still_caught(tmp_path):
    def with_flood(normal, attacks, seed):
        usual = table(normal, attacks, seed)
        flood = {"port": 8080, "proto": "icmp", "sent": 9e6, "received": 0.0, "twice received": 0.0}
        return pl.concat(
            [usual[:normal], usual[normal:].with_columns(**{k: pl.lit(v) for k, v in flood.items()})],
            how="vertical_relaxed",
        )

    train = write(tmp_path / "train.csv", with_flood(1000, 35, 0).drop("Label", "attack_cat").write_csv())
    test = write(tmp_path / "test.csv", with_flood(300, 60, 1).write_csv())
    assert evaluate(train, test, "--detectors=sovae")["ensemble"]["recall"] == 1


def test_normal_rows_that_are_all_clumps_are_still_learned(tmp_path):
    """Each of 30 kinds of row has a column to itself, so every kind is small and far from all the others."""
    kinds = pl.DataFrame(np.tile(np.eye(30), (10, 1))).with_columns(Label=0)
    attacks = pl.DataFrame(np.ones((20, 30))).with_columns(Label=1)
    train = write(tmp_path / "train.csv", kinds.write_csv())
    test = write(tmp_path / "test.csv", pl.concat([kinds, attacks]).write_csv())
    assert evaluate(train, test, "--detectors=sovae")["ensemble"]["auc"] == 1


def test_a_value_that_is_usual_only_for_another_kind_of_row_is_caught(tmp_path):
    """No column alone shows these attacks, and there are rows enough for two SOVAEs."""

    def two_kinds(normal, attacks, seed):
        random, is_attack = np.random.default_rng(seed), np.arange(normal + attacks) >= normal
        kind = random.integers(2, size=len(is_attack))
        steady = {"ttl": 64 + 64 * (kind ^ is_attack)} | {f"steady {index}": kind for index in range(2)}
        noise = {f"noise {index}": random.random(len(kind)) for index in range(6)}
        return pl.DataFrame(steady | noise | {"Label": is_attack.astype(int)}).write_csv()

    train = write(tmp_path / "train.csv", two_kinds(1400, 0, 0))
    found = evaluate(train, write(tmp_path / "test.csv", two_kinds(300, 60, 1)), "--detectors=sovae")["ensemble"]
    assert found["recall"] > 0.9
    assert found["fpr"] < 0.15


def test_errors_with_no_tail_do_not_make_every_row_an_alarm(tables):
    trial = SensorTrial(dataset(*tables), 0, prepare_device("cpu"))
    errors = np.random.default_rng(0).uniform(9, 10, len(trial.rows[1]))
    assert (trial.held_out(trial.surprises("sovae", errors)) > 1).mean() <= 0.1


def test_two_inputs_are_enough(tables):
    """Both go to X_I, which leaves the second map nothing."""
    assert evaluate(*tables, "--detectors=sovae", "--drop=port,proto,twice received")["ensemble"]["auc"] > 0.9
