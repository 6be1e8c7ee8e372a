"""Importing freshctr turns off the telemetry of ONNX Runtime, which some tests import first."""

import freshctr  # noqa: F401
