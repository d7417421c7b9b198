import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest
from hypothesis import settings

from evalgap.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def evalgap_cli(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["evalgap", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Run(stop.value.code, *capsys.readouterr())

    return run


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def prose(self):
        return " ".join(self.out.split())


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A real Dask scheduler with two worker processes, all on 127.0.0.1."""
    from distributed import Client

    folder = tmp_path_factory.mktemp("cluster")
    meeting = ["--scheduler-file", str(folder / "scheduler.json"), "--host", "127.0.0.1"]
    local = [*meeting, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    roles = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2]
    environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *role, *local],
            cwd=folder,
            env=environment,
            stderr=subprocess.DEVNULL,
        )
        for role in roles
    ]
    try:
        with Client(scheduler_file=str(folder / "scheduler.json"), timeout=120) as client:
            client.wait_for_workers(2, 120)
            address = client.scheduler.address
        yield address
    finally:
        for process in processes:
            process.kill()
            process.wait()
