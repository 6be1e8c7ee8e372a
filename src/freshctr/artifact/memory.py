"""A model's memory: every file that serving needs, and the index that is built on load."""

from collections.abc import Mapping

from freshctr.artifact.listing import LISTING, Entry, Listing
from freshctr.artifact.model import STATE, Artifact
from freshctr.artifact.tensors import encode_tensors

INDEX = "index"
_STATE_BYTES = 10**12
"""`model.json` names the training state and its size, so room is left for the longest entry."""


def memory(artifact: Artifact) -> int:
    """The bytes that `--max-memory` limits, whether or not the model has been saved."""
    return sum(memory_parts(artifact).values())


def memory_parts(artifact: Artifact) -> dict[str, int]:
    """The bytes of each file outside `training/`, by role, and of the `INDEX`."""
    sizes = {
        role: sum(p.nbytes for p in encode_tensors(data))
        if isinstance(data, Mapping)
        else len(data)
        for role, data in artifact.files().items()
        if role != STATE
    }
    entries = {
        role: Entry.describe(role, [])._replace(bytes=size)
        for role, size in (sizes | {STATE: _STATE_BYTES}).items()
    }
    listing = Listing.build(artifact.manifest.model_dump(mode="json"), entries)
    return sizes | {LISTING: len(listing.text), INDEX: artifact.encoder.index_bytes}
