"""`python -m benchmarks.mic TABLE.csv` times the MIC matrix of a table's columns, on one core."""

import sys
import time

import polars as pl

from zeekml_training.mic import mic_matrix

if __name__ == "__main__":
    table = pl.read_csv(sys.argv[1], infer_schema_length=None).to_numpy()
    mic_matrix(table[:20])  # compiles
    for rows in (200, len(table)):
        start = time.process_time()
        mic_matrix(table[:rows], workers=1)
        print(f"{rows:,} rows of {table.shape[1]} columns: {time.process_time() - start:.3f} s of CPU")
