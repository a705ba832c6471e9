"""Reproduce the SMO-MKL slides' table and large runs, with the quoted figures beside the measured ones."""

import argparse
import sys
from functools import partial

from pipelines.datasets import MissingDataError
from pipelines.measure import CommandError
from pipelines.mkl.large import RUNS, print_large_table, print_web_accuracy
from pipelines.mkl.sonar import print_slides_table, print_speed_table

TABLES = ("table", "speed", "large", "web-accuracy")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.mkl", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS), help="which large runs")
    options = parser.parse_args()
    printers = (
        print_slides_table,
        print_speed_table,
        partial(print_large_table, options.runs),
        print_web_accuracy,
    )
    try:
        for table in options.tables:
            printers[TABLES.index(table)]()
            print()
    except (MissingDataError, CommandError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
