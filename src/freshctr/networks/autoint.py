"""AutoInt (Song et al., 2019)."""

from torch import Tensor, nn

from freshctr.config import NetworkSettings
from freshctr.networks.base import Inputs, Network
from freshctr.networks.parts import Head, Mlp, random_weight


class AutoInt(Network):
    """z = head([flatten(X^L); MLP(x₀); numbers]), where X⁰ is the embeddings.

    The MLP, which makes it AutoInt+, is optional.
    """

    def __init__(self, settings: NetworkSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        heads, width = settings.attention_heads, settings.attention_heads * settings.attention_dim
        layers = settings.attention_layers if inputs.fields else 0
        self.attention = nn.Sequential(
            *(Attention(width if depth else inputs.dim, width, heads) for depth in range(layers))
        )
        hidden = settings.hidden if settings.attention_mlp else ()
        self.mlp = Mlp(inputs.width, hidden, settings)
        self.head = Head(len(inputs.fields) * width + sum(hidden[-1:]), linear=inputs.numbers)

    def forward(self, embeddings: Tensor, numbers: Tensor) -> Tensor:
        deep = [self.mlp(embeddings.flatten(1), numbers)] if self.mlp else []
        return self.head(self.attention(embeddings).flatten(1), *deep, numbers)


class Attention(nn.Module):
    """X′ = ReLU([A¹XW_V¹, …, AᴴXW_Vᴴ] + XW_res), where Aʰ = softmax(XW_Qʰ (XW_Kʰ)ᵀ)."""

    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        # W_Q, W_K, W_V and W_res, each with its heads side by side.
        self.weight = random_weight(4, inputs, outputs, fan_in=inputs)

    def forward(self, fields: Tensor) -> Tensor:
        *projected, residual = (fields @ weight for weight in self.weight)
        query, key, value = (x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in projected)
        mixed = (query @ key.mT).softmax(-1) @ value  # [B, H, F, d′]
        return (mixed.transpose(1, 2).flatten(2) + residual).relu_()
