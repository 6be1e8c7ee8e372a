"""The examples that end each command's help."""

EXAMPLES = {
    "freshctr": ["demo", "train clicks.csv.gz --label click --time shown_at --out model"],
    "inspect": ["inspect clicks.csv.gz --label click --time shown_at"],
    "train": [
        "train clicks.csv.gz --label click --time shown_at --out model",
        "train logs/ --last 14d --no-search --out model --report model.html",
        "train day_0 day_1 --format criteo --model dcnv2 --out model",
    ],
    "predict": [
        "predict model today.csv --keep ad_id --out scores.parquet",
        "predict model - --out - < today.csv",
    ],
    "evaluate": ["evaluate model today.csv --by device", "evaluate new today.csv --against live"],
    "serve": ["serve model", "serve live --host 0.0.0.0 --port 8080 --workers 4"],
    "backtest": ["backtest logs/", "backtest logs/ --scheme half-life:3d --report backtest.html"],
    "demo": ["demo --out freshctr-demo"],
    "update": ["update live new_day.csv.gz --gate --out models/2027-01-02"],
    "promote": ["promote models/2027-01-02 live"],
    "study": ["study quick logs/ --out results", "study grid.yaml logs/ --out results --dry-run"],
    "download": ["download criteo --days 0-2 --out criteo"],
    "shrink": ["shrink model logs/ --max-memory 1MB --out small --report frontier.html"],
    "bench": ["bench small today.csv", "bench small today.csv --batch-size 500 --runtime onnx"],
    "export": ["export model --out model.onnx"],
}


def epilog(command: str) -> str | None:
    """A paragraph that is not rewrapped, which a line with only a backspace asks for."""
    lines = [f"  freshctr {example}" for example in EXAMPLES.get(command, ())]
    return "\n".join(["\b", "Examples:", *lines]) if lines else None
