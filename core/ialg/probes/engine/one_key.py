"""Attention after one position's key and value have changed, without attending again.

Each later query keeps its mix of the other values, and only weighs the new one against that mix.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Attended(NamedTuple):
    """A layer's attention before the change, by [batch, query, head].

    A query's strongest key is kept apart from the rest. It may have all but a rounding error of
    the attention, and could then not be subtracted again.
    """

    q: Tensor  # [..., d_head], rotated and scaled
    strongest: Tensor  # that key's position
    strongest_score: Tensor
    strongest_value: Tensor  # [..., d_head]
    rest_score: Tensor  # the logarithm of the other keys' total weight
    rest_value: Tensor  # [..., d_head], their weighted mean

    @classmethod
    def of(cls, q: Tensor, scores: Tensor, values: Tensor) -> Attended:
        """From the sites of q and of the scores, and values [batch, head, key, d_head]."""
        score, strongest = scores.max(-1, keepdim=True)
        value = values.take_along_dim(strongest, 2)
        rest = scores.scatter(-1, strongest, -torch.inf)
        by_head = strongest[..., 0], score[..., 0], value, rest.logsumexp(-1)
        by_query = (x.transpose(1, 2).contiguous() for x in (*by_head, rest.softmax(-1) @ values))
        return cls(q * q.shape[-1] ** -0.5, *by_query)

    def last(self, count: int) -> Attended:
        return Attended(*(x[:, -count:] for x in self))

    def replacing(self, position: int, keys: Tensor, values: Tensor) -> Tensor:
        """z [batch, query, head, d_head], for queries that all come after the position.

        `keys` and `values` are [batch, head, 2, d_head]: the old one there, and then the new.
        """
        old, new = torch.einsum("bqhe,bhke->kbqh", self.q, keys)
        leaving = torch.stack([self.strongest_score, old])
        leaving = leaving.masked_fill(self.strongest == position, -torch.inf)
        weights = torch.cat([leaving, self.rest_score[None], new[None]]).softmax(0)
        weights[1] *= -1  # the rest holds the old value, unless that is the strongest
        of_strongest, of_old, of_rest, of_new = (weights / weights.sum(0))[..., None]
        z: Tensor = of_strongest * self.strongest_value
        z.addcmul_(of_rest, self.rest_value)
        z.addcmul_(of_old, values[:, None, :, 0])
        return z.addcmul_(of_new, values[:, None, :, 1])
