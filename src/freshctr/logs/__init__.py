"""Click logs, however they were saved, to checked and typed chunks of rows."""

from freshctr.logs.chunk import Chunk
from freshctr.logs.ids import id_text
from freshctr.logs.live import table_chunk
from freshctr.logs.log import Log, open_log
from freshctr.logs.numbers import number_value
from freshctr.logs.schema import Column, Schema
from freshctr.logs.times import time_value, wall_clock_now

__all__ = [
    "Chunk",
    "Column",
    "Log",
    "Schema",
    "id_text",
    "number_value",
    "open_log",
    "table_chunk",
    "time_value",
    "wall_clock_now",
]
