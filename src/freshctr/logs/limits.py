"""The most that a log may hold. Input past a limit is refused before it can fill memory."""

MAX_COLUMNS = 2_000
MAX_CELL_BYTES = 64 * 2**10
MAX_ROW_BYTES = 2**20
MAX_LIST_ITEMS = 10_000
MAX_LIST_SLOTS = 64
