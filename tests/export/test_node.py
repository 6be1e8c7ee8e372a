"""The graph in another language, and in another release of ONNX Runtime."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from export.models import assert_same, later_rows, log, train, usual_model, with_column

import freshctr
from freshctr.export import write

NODE = Path(__file__).parent / "node"
pytestmark = pytest.mark.skipif(
    not (NODE / "node_modules").exists(), reason="run npm install --prefix tests/export/node"
)


def assert_same_in_node(model, rows, folder):
    path = freshctr.export_onnx(model, folder / "model.onnx").path
    command = ["node", NODE / "score.js", path]
    done = subprocess.run(command, input=json.dumps(rows), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert_same(np.array(json.loads(done.stdout), np.float32), model.predict(rows))


@pytest.mark.parametrize("most_inline_bytes", [1000, write.MOST_INLINE_BYTES])
def test_every_kind_of_column(most_inline_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(write, "MOST_INLINE_BYTES", most_inline_bytes)
    rows = with_column(
        later_rows(), "time", later_rows()["time"].to_numpy().astype(int)
    ).to_pylist()
    rows[0] |= {"site": f" {rows[0]['site']}\n", "ad": "日本語", "country": None, "slot": None}
    assert_same_in_node(usual_model(), rows, tmp_path)


def test_hex_ids_in_an_int4_table(tmp_path):
    codes = [format(n % 50 * 85_899_345, "08x") for n in range(len(log()))]
    table = with_column(log().select(["click", "site"]), "site", codes)
    settings = {"id_format": "hex", "buckets": 17, "precision": "int4", "ids": "site"}
    model = train(table, time=None, lists={}, **settings)
    assert_same_in_node(model, table[:100].to_pylist(), tmp_path)
