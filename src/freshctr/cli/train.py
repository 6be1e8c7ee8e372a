"""`freshctr train`."""

from typing import Any

from freshctr.cli import options
from freshctr.cli.options import AsJson, Logs, OutFolder, Report, with_settings


@with_settings(
    options.COLUMNS, options.WINDOW, options.BAD_ROWS, options.RECIPE, options.SEARCH, options.RUN
)
def train(
    logs: Logs, out: OutFolder, as_json: AsJson = False, report: Report = None, *, config: Any
) -> None:
    """Train a model on a click log."""
    from freshctr.artifact.folder import check_writable
    from freshctr.cli.output import narrated, show

    check_writable(out)
    with narrated(report):
        from freshctr.workflows.summaries import training_document, training_summary
        from freshctr.workflows.train import run_training

        trained = run_training(logs, config)
        trained.artifact.write(out)
    summary = training_summary(trained, out)
    show(summary, training_document(trained, out), as_json, report)
