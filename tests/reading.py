"""What the tests of logs and traces share."""

import json
from pathlib import Path

from evalgap.readers.columns import Columns
from evalgap.readers.evaluation import read_evaluation
from evalgap.readers.formats import read_tables
from evalgap.readers.traffic import read_traffic

LOGS = Path(__file__).parent / "fixtures" / "logs"


def evaluation(source, **options):
    columns = Columns(
        **{n: (v,) if n in ("failed", "passed", "by") else v for n, v in options.items()}
    )
    return read_evaluation(read_tables(source, "the eval", columns.header_names), columns)


def traffic(source, **options):
    columns = Columns(**options)
    return read_traffic(read_tables(source, "the traffic", columns.header_names), columns)


def rows(source):
    [table] = read_tables(source, "the input", ["id", "text"])
    with table.reading():
        return table.rows.collect()


def losses(source, **options):
    return evaluation(source, **options).records["loss"].to_list()


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
