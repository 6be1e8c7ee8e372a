"""Inner products between the fields of a row, with gradients written by hand for speed."""

from typing import Any

import torch
from torch import Tensor


def pair_count(fields: int) -> int:
    """P, the number of pairs i < j."""
    return fields * (fields - 1) // 2


def pair_indices(fields: int, device: torch.device | None = None) -> Tensor:
    """The left and right fields [2, P] of the pairs (1,2), (1,3), …, (F−1,F)."""
    return torch.triu_indices(fields, fields, 1, device=device)


def pair_products(vectors: Tensor) -> Tensor:
    """⟨v_i, v_j⟩ for each pair: [B, F, d] to [B, P]."""
    return _PairProducts.apply(vectors) if vectors.shape[1] > 1 else vectors.flatten(1)[:, :0]


def pair_sum(vectors: Tensor) -> Tensor:
    """Σ_{i<j} ⟨v_i, v_j⟩ in float32: [B, F, d] to [B]."""
    return _PairSum.apply(vectors)


def pair_columns(vectors: Tensor) -> Tensor:
    """Σ_{i<j} v_i ⊙ v_j in float32: [B, F, d] to [B, d]."""
    exact = vectors.float()
    return (exact.sum(1).square() - exact.square().sum(1)) / 2


class _PairProducts(torch.autograd.Function):
    """The upper triangle of VVᵀ, whose gradient is GV with G the pairs' gradients, mirrored.

    Autograd would take two products and add one of them transposed, which is slow.
    """

    @staticmethod
    def forward(context: Any, vectors: Tensor) -> Tensor:
        batch, fields, _ = vectors.shape
        left, right = pairs = pair_indices(fields, vectors.device)
        context.save_for_backward(vectors, pairs)
        products = torch.bmm(vectors, vectors.mT).flatten(1)
        return products.gather(1, (left * fields + right).expand(batch, -1))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        vectors, (left, right) = context.saved_tensors
        batch, fields, _ = vectors.shape
        mirrored = gradient.new_zeros(batch, fields * fields)
        for cells in (left * fields + right, right * fields + left):
            mirrored.scatter_(1, cells.expand(batch, -1), gradient)
        return torch.bmm(mirrored.view(batch, fields, fields), vectors.to(gradient.dtype))


class _PairSum(torch.autograd.Function):
    """½(‖Σv_i‖² − Σ‖v_i‖²), whose gradient for v_i is Σv_j − v_i.

    Autograd would keep float32 copies of the batch and pass over them several times.
    """

    @staticmethod
    def forward(context: Any, vectors: Tensor) -> Tensor:
        exact = vectors.float()  # The two terms nearly cancel, which bfloat16 cannot follow.
        total = exact.sum(1)
        context.save_for_backward(vectors, total)
        length = torch.linalg.vector_norm(exact.flatten(1), dim=1)
        return (total.square().sum(1) - length.square()) / 2

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        vectors, total = context.saved_tensors
        scale = gradient[:, None]
        out = vectors.new_empty(vectors.shape).copy_((total * scale).to(vectors.dtype)[:, None])
        # Whole rows, because broadcasting over a short last axis is not vectorised.
        out.flatten(1).addcmul_(vectors.flatten(1), scale.to(out.dtype), value=-1)
        return out  # Not a view, so that autograd may add to it in place.
