"""`freshctr download`, against a stand-in for the Hub that holds synthetic rows."""

import hashlib
import io
import shutil
import sys
from types import SimpleNamespace

import pyarrow as pa
import pytest
from logs.reading import read, refusal, seconds
from pyarrow import parquet

from freshctr.cli.app import main


def piece(day, number):
    columns = {"label": pa.array([number % 2], pa.int32())}
    columns |= {f"integer_feature_{n}": pa.array([day], pa.int32()) for n in range(1, 14)}
    columns |= {f"categorical_feature_{n}": [f"{number:08x}"] for n in range(1, 27)}
    parquet.write_table(pa.table(columns), out := io.BytesIO())
    return out.getvalue()


def name(day, number):
    return f"day=2015-02-{15 + day}/part-{number:05}.c000.snappy.parquet"


PIECES = {name(day, number): piece(day, number) for day in range(3) for number in (15, 79)}


@pytest.fixture
def download(hub, tmp_path, capsys):
    hub.files |= {f"data/{path}": content for path, content in PIECES.items()}

    def run(*arguments, data_set="criteo"):
        hub.fetched.clear()
        with pytest.raises(SystemExit) as stop:
            main(["download", data_set, "--out", str(tmp_path / "my data"), *arguments])
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_days_arrive_with_checksums_and_read_as_a_log(download, tmp_path):
    out = tmp_path / "my data"
    assert download("--days", "0")[0] == download("--days", "2")[0] == 0
    assert read(out)["@time"] == seconds(*["2015-02-15"] * 2, *["2015-02-17"] * 2)
    assert (out / "_SHA256SUMS").read_text().splitlines() == [
        f"{hashlib.sha256(content).hexdigest()}  {path}"
        for path, content in PIECES.items()
        if "02-16" not in path
    ]


def test_size_and_licence_come_before_any_file(download, hub, monkeypatch):
    status, printed = download("--days", "0-1", "--dry-run")
    size = sum(map(len, list(PIECES.values())[:4]))
    assert f"4 files, {size / 1000:.3g} kB" in printed
    assert "cc-by-nc-sa-4.0 (non-commercial)" in printed
    assert (status, hub.fetched) == (0, [])
    monkeypatch.setattr(sys, "stdin", terminal := io.StringIO("n\n"))
    terminal.isatty = lambda: True
    status, printed = download("--days", "0-1")
    assert (status, hub.fetched, "Licence" in printed) == (1, [], True)


def test_a_run_cut_short_shows_no_part_of_a_day_and_resumes(download, hub, tmp_path):
    hub.denied.add(f"data/{name(1, 79)}")
    status, printed = download("--days", "0-1")
    assert (status, "403" in printed) == (2, True)
    assert read(tmp_path / "my data")["I1"] == [0, 0]
    hub.denied.clear()
    assert download("--days", "0-1")[0] == 0
    assert hub.fetched == [f"data/{name(1, 79)}"]
    assert read(tmp_path / "my data")["I1"] == [0, 0, 1, 1]


def test_damage_on_the_way_or_on_disk_is_found_and_mended(download, hub, tmp_path):
    path, sound = name(0, 15), PIECES[name(0, 15)]
    hub.damaged[f"data/{path}"] = sound[::-1]
    status, printed = download("--days", "0")
    assert (status, f"{path} does not match its checksum" in printed) == (2, True)
    assert "no log files" in refusal(tmp_path / "my data")
    hub.damaged.clear()
    for _ in range(2):
        assert download("--days", "0")[0] == 0
        assert hub.fetched == [f"data/{path}"]
        assert (tmp_path / "my data" / path).read_bytes() == sound
        (tmp_path / "my data" / path).write_bytes(sound[::-1])


def test_a_full_disk_is_named_first(download, hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    assert "GB free" in download("--days", "0")[1]
    assert not hub.fetched


@pytest.mark.parametrize("days", ["24", "2-1", "first", "0,"])
def test_days_that_do_not_exist(days, download):
    status, printed = download("--days", days)
    assert (status, "from 0 to 23" in printed) == (2, True)


def test_avazu_gets_the_kaggle_command(download, tmp_path):
    status, printed = download(data_set="avazu")
    assert status == 0
    assert f"download -c avazu-ctr-prediction -p '{tmp_path}/my data'" in printed
