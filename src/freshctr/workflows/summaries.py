"""What `train` reports, for programs and for people."""

from pathlib import Path
from typing import Any

from freshctr.artifact.manifest import Manifest
from freshctr.recency import period_label
from freshctr.reports import (
    Answer,
    Block,
    Column,
    Document,
    Estimate,
    KeyFigure,
    KeyFigures,
    Table,
    format_bytes,
)
from freshctr.workflows.train import Trained


def serving_bytes(folder: Path) -> int:
    """The size of a saved model without its `training/` folder."""
    return sum(path.stat().st_size for path in folder.iterdir() if path.is_file())


def training_summary(trained: Trained, out: Path) -> dict[str, Any]:
    """The result as JSON. `auc` and `log_loss` are of the newest rows, before they were learned."""
    manifest = trained.artifact.manifest.model_dump(mode="json")
    quality = manifest["quality"] or {}
    return {
        "model": str(out),
        **manifest["history"],
        "auc": quality.get("auc"),
        "log_loss": quality.get("log_loss"),
        "bytes": serving_bytes(out),
        **manifest,
        "trials": [trial.model_dump(mode="json") for trial in trained.trials],
    }


def training_document(trained: Trained, out: Path) -> Document:
    """What was tried, and what was saved."""
    manifest, trials = trained.artifact.manifest, trained.trials
    blocks: list[Block] = [Answer(f"Saved the model to {out}.")]
    blocks.append(KeyFigures([*_facts(manifest, out), *_quality(manifest)]))
    if trials:
        columns = [Column("Change"), Column("Log loss", ".5f"), Column("AUC", ".4f"), Column("")]
        rows = [[t.change, t.quality.log_loss, t.quality.auc, "kept" * t.kept] for t in trials]
        blocks.append(Table("Tried on the validation period", columns, rows))
    return Document("Training", blocks)


def _facts(manifest: Manifest, out: Path) -> list[KeyFigure]:
    history, recipe = manifest.history, manifest.recipe
    learned = f"{history.clicks / max(history.rows, 1):.2%} clicked"
    if unit := manifest.period:
        first, last = (
            period_label(index, unit, calendar=manifest.log.clock == "calendar")
            for index in (history.first_period, history.last_period)
        )
        learned += f", {first} to {last}"
    schedule = (
        f"epochs {recipe.epochs}, batch {recipe.batch_size:,}, order {recipe.order}, "
        f"recency {recipe.recency}"
    )
    precision = f"table {recipe.table_precision}, network {recipe.network_precision}"
    return [
        KeyFigure("Rows", history.rows, ",", learned),
        KeyFigure("Network", recipe.model, remark=schedule),
        KeyFigure("Size", serving_bytes(out), format_bytes, precision),
    ]


def _quality(manifest: Manifest) -> list[KeyFigure]:
    if (quality := manifest.quality) is None:
        return []
    where = f"on the newest {quality.rows:,} rows, before learning them"
    auc = None if quality.auc is None else Estimate(quality.auc, quality.auc_interval)
    return [
        KeyFigure("Log loss", Estimate(quality.log_loss, quality.log_loss_interval), ".5f", where),
        KeyFigure("AUC", auc, ".4f"),
        KeyFigure("Calibration", quality.calibration, ".3f", "mean prediction over click rate"),
    ]
