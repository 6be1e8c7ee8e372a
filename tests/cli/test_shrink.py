import pytest

import freshctr
from freshctr.artifact.memory import memory


def test_the_best_model_within_the_budget_is_saved_with_all_that_was_tried(run, saved, tmp_path):
    flags = "--max-memory", "20KB", "--threads", 1, "--report", "small.html", "--json"
    result = run("shrink", saved / "model", saved / "past.csv", "--out", "small", *flags).json
    small, trials = freshctr.load("small").artifact, result["trials"]
    files = sum(file.stat().st_size for file in (tmp_path / "small").iterdir() if file.is_file())
    assert files <= result["memory_bytes"] == memory(small) <= 20_000 < trials[0]["memory"]
    assert small.manifest.history.rows == 8000 > trials[result["chosen"]]["rows"]
    assert small.manifest.parent == freshctr.load(saved / "model").artifact.version
    assert result["provisional_teacher"]

    fitting = [trial["quality"]["log_loss"] for trial in trials if trial["fits"]]
    assert result["log_loss"] == min(fitting)
    students = [trial["student"] for trial in trials if trial["student"]]
    for searched in ("dim", "hidden", "table_share", "teacher_weight"):
        assert len({str(student[searched]) for student in students}) > 1
    taught, alone = (trials[result["distillation"][k]] for k in ("with_teacher", "without_teacher"))
    assert taught["student"]["teacher_weight"] > alone["student"]["teacher_weight"] == 0
    assert taught["name"].partition("(")[0] == alone["name"].partition("(")[0]
    assert "Accuracy against memory" in (tmp_path / "small.html").read_text()


@pytest.mark.parametrize("limit", [("--max-memory", "1KB"), ("--max-p95", "1ns")])
def test_when_nothing_fits_the_nearest_is_named(run, saved, tmp_path, limit):
    result = run("shrink", saved / "model", saved / "past.csv", "--out", "small", *limit)
    assert result.status == 1
    assert "The nearest is " in result.err
    assert not (tmp_path / "small").exists()


@pytest.mark.parametrize(
    ("limit", "message"),
    [(("--max-memory", "much"), "is not a size"), (("--max-p95", "100"), "is not a latency")],
)
def test_a_limit_that_cannot_be_read_is_named(run, saved, limit, message):
    result = run("shrink", saved / "model", saved / "past.csv", "--out", "small", *limit)
    assert result.status == 2
    assert message in result.err
