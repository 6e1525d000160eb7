"""The switch that only the trainer sets, for what makes its steps fast or shapes what is learned.

With it, a forward pass has first derivatives only.
"""

from typing import NamedTuple

from torch import Tensor

from ialg.model.blockwise import Toll


class LayerTraining(NamedTuple):
    rows: Tensor | None
    residual_mask: Tensor | None
    toll: Toll | None


class Training(NamedTuple):
    rows: Tensor | None = None  # the positions that the last layer computes. None is all
    # [batch, row]: where it is 0, the last attention's output replaces the residual stream.
    residual_mask: Tensor | None = None
    tolls: tuple[Toll, ...] = ()  # for each layer. They change gradients, and no activation

    def of_layer(self, layer: int, final: bool) -> LayerTraining:
        toll = self.tolls[layer] if self.tolls else None
        if final:
            return LayerTraining(self.rows, self.residual_mask, toll)
        return LayerTraining(None, None, toll)
