"""`freshctr evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from freshctr.cli import options
from freshctr.cli.options import AsJson, Logs, ModelFolder, Report, with_settings
from freshctr.errors import NotMetError


@with_settings(options.WINDOW, options.BAD_ROWS, options.SAMPLED, options.THREADS)
def evaluate(
    model: ModelFolder,
    logs: Logs,
    against: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Compare with this model, and exit 1 if worse."),
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Give figures for each value.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COL", help="Take the AUC within each value.")
    ] = None,
    importance: Annotated[
        bool, typer.Option("--importance", help="Rank the columns by permutation.")
    ] = False,
    as_json: AsJson = False,
    report: Report = None,
    *,
    config: Any,
) -> None:
    """Measure a model on a labelled log."""
    from freshctr.assess.evaluate import evaluate
    from freshctr.cli.output import narrated, show
    from freshctr.logs import open_log
    from freshctr.reports import save_report
    from freshctr.reports.evaluation import evaluation_document
    from freshctr.scoring.model import load

    with narrated(report):
        window = {name: getattr(config, name, None) for name in ("since", "until", "last")}
        result = evaluate(
            load(model, threads=config.threads),
            open_log(logs, skip_bad_rows=config.skip_bad_rows, **window),
            by=by or (),
            group=group,
            against=load(against, threads=config.threads) if against else None,
            sampled_rate=config.sampled_rate,
            importance=importance,
        )
    if report:
        save_report(evaluation_document(result, subtitle=str(model)), report)
    show(result.model_dump(mode="json"), evaluation_document(result, compact=True), as_json)
    if result.verdict and not result.verdict.passed:
        raise NotMetError(f"{model} does not pass against {against}.")
