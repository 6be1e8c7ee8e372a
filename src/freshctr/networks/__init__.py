"""The networks: embeddings and numbers in, logits out."""

from freshctr.config import ModelName, NetworkSettings
from freshctr.networks.autoint import AutoInt
from freshctr.networks.base import Inputs, Network
from freshctr.networks.dcn import DCN
from freshctr.networks.dcnv2 import DCNv2
from freshctr.networks.deepfm import DNN, FM, LR, DeepFM, WideDeep
from freshctr.networks.dlrm import DLRM
from freshctr.networks.fibinet import FiBiNET
from freshctr.networks.finalmlp import FinalMLP
from freshctr.networks.masknet import MaskNet
from freshctr.networks.pnn import PNN

__all__ = ["NETWORKS", "Inputs", "Network", "build_network"]

NETWORKS: dict[ModelName, type[Network]] = {
    "lr": LR,
    "fm": FM,
    "dnn": DNN,
    "wide-deep": WideDeep,
    "deepfm": DeepFM,
    "dcn": DCN,
    "dcnv2": DCNv2,
    "autoint": AutoInt,
    "fibinet": FiBiNET,
    "pnn": PNN,
    "masknet": MaskNet,
    "finalmlp": FinalMLP,
    "dlrm": DLRM,
}


def build_network(settings: NetworkSettings, inputs: Inputs) -> Network:
    """An untrained network, with weights drawn from torch's global generator."""
    return NETWORKS[settings.model](settings, inputs)
