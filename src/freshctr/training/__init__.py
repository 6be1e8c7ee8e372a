"""The one training loop, with its rows, optimisers and losses."""

import os

# A step's tensors of over 32 MB come fresh from the system. Huge pages spare it most of the faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
