"""FiBiNET (Huang et al., 2019)."""

import torch
from torch import Tensor, nn

from freshctr.config import NetworkSettings
from freshctr.networks.base import Inputs, Network
from freshctr.networks.pairs import pair_count, pair_indices
from freshctr.networks.parts import Affine, Head, Mlp, random_weight


class FiBiNET(Network):
    """z = lin + head(MLP([p; q; numbers])), where p_ij = (e_iᵀW) ⊙ e_j for each pair.

    q is the same product, with its own W, of the reweighted fields a_i e_i, where
    a = ReLU(W₂ ReLU(W₁s + b₁) + b₂) and s_i is the mean of e_i. The paper has no biases; b₂ starts
    at one, without which q would start at the fourth power of the embeddings' scale.
    A lone field has no pair, and goes to the MLP as it is.
    """

    wide = True

    def __init__(self, settings: NetworkSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, width = len(inputs.fields), inputs.embedded
        if fields > 1:
            squeezed = max(1, fields // 3)
            self.importance = nn.Sequential(
                Affine(fields, squeezed), nn.ReLU(), Affine(squeezed, fields, bias=1.0), nn.ReLU()
            )
            self.plain = Bilinear(fields, inputs.dim, settings.bilinear)
            self.reweighted = Bilinear(fields, inputs.dim, settings.bilinear)
            width = 2 * pair_count(fields) * inputs.dim
        self.mlp = Mlp(width + inputs.numbers, settings.hidden, settings)
        self.head = Head(settings.hidden[-1], linear=inputs.numbers)

    def forward(self, embeddings: Tensor, numbers: Tensor) -> Tensor:
        parts = [embeddings.flatten(1)]
        if embeddings.shape[1] > 1:
            # With the batch last, picking a field is one long copy.
            fields = parts[0].T.contiguous().unflatten(0, embeddings.shape[1:])  # [F, d, B]
            importance = self.importance(fields.mean(1).T).T.contiguous()
            parts = [self.plain(fields), self.reweighted(fields * importance[:, None])]
        return self.head(self.mlp(*parts, numbers), numbers)


class Bilinear(nn.Module):
    """(e_iᵀW) ⊙ e_j for each pair, with one W for all, for each i, or for each pair.

    [F, d, B] to [B, Pd].
    """

    left: Tensor
    right: Tensor
    matrix: Tensor

    def __init__(self, fields: int, dim: int, form: str) -> None:
        super().__init__()
        left, right = pair_indices(fields)
        matrix = {"all": left * 0, "each": left, "interaction": torch.arange(len(left))}[form]
        for name, index in {"left": left, "right": right, "matrix": matrix}.items():
            self.register_buffer(name, index, persistent=False)
        self.weight = random_weight(int(matrix[-1]) + 1, dim, dim, fan_in=dim)

    def forward(self, fields: Tensor) -> Tensor:
        turned = self.weight.index_select(0, self.matrix).mT @ fields.index_select(0, self.left)
        return (turned * fields.index_select(0, self.right)).flatten(0, 1).T
