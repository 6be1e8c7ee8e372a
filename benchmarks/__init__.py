"""freshctr beside its peers, in one run: `python -m benchmarks --help`."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # The peers' jobs do not import freshctr.
