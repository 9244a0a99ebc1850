"""`python zat_baseline.py LOG` times ZAT with an isolation forest. It runs in an environment that has zat."""

import json
import sys
import time
import warnings
from contextlib import redirect_stdout

from sklearn.ensemble import IsolationForest
from zat.dataframe_to_matrix import DataFrameToMatrix
from zat.log_to_dataframe import LogToDataFrame

_FEATURES = ["id.resp_p", "proto", "service", "duration", "orig_bytes", "resp_bytes", "conn_state"]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with redirect_stdout(None):
        start, cpu = time.perf_counter(), time.process_time()
        frame = LogToDataFrame().create_dataframe(sys.argv[1])
        frame["duration"] = frame["duration"].dt.total_seconds()
        matrix = DataFrameToMatrix().fit_transform(frame[_FEATURES])
        loaded, cpu = time.perf_counter() - start, time.process_time() - cpu
        forest = IsolationForest(random_state=0).fit(matrix[:100_000])  # training is timed on neither side
        start, cpu = time.perf_counter(), time.process_time() - cpu
        forest.predict(matrix)
    predicted = time.perf_counter() - start
    note = f"reading {loaded:.1f} s, forest {predicted:.1f} s"
    print(json.dumps({"seconds": loaded + predicted, "cpu": time.process_time() - cpu, "note": note}))
