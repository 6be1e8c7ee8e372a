"""Commands run in this process, in a folder of their own."""

import json
from typing import NamedTuple

import pytest

from freshctr.cli import main
from freshctr.logs.synthetic import ad_log


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments)])
        return Run(stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A folder with `past.csv`, `next.csv` and a `model` trained on the first."""
    folder = tmp_path_factory.mktemp("saved")
    ad_log(4, 2000).to_pandas().to_csv(folder / "past.csv", index=False)
    ad_log(1, 1000, first_day=4).to_pandas().to_csv(folder / "next.csv", index=False)
    flags = ["--no-search", "--threads", "1", "--precision", "int8", "--model", "deepfm"]
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(folder / "past.csv"), "--out", str(folder / "model"), *flags])
    return folder
