"""The heads that turn the outputs of an edge's two ends into the edge's outputs."""

import torch
from torch import Tensor, nn

from quietgnn.models.network import Head
from quietgnn.sampling.seeding import Pairs

_EPSILON = 1e-8
"""The term that is added to each squared length, so that a row of zeros can be normalised."""
_EPSILON_BESIDE_BIASES = 1e-2
"""The same where there are biases. A short row then stays short, and the biases decide."""


class EdgeHead(Head):
    """The head for the classes or amounts of edges.

    It adds up the dot product of both ends, and an affine map and a hidden layer of both ends and
    the edge's features. So it holds a factorisation with biases, and can tell the source from the
    target. The product has fixed signs and no weights, so that `l2`, a penalty on the ends' squared
    lengths, keeps its rank low.
    """

    signs: Tensor
    """The [width, outputs] random signs of the dot product's terms. The first column is all 1."""

    def __init__(self, width: int, features: int, outputs: int, l2: float) -> None:
        """Make a head from two nodes' `width` values and the edge's `features` to `outputs`."""
        super().__init__()
        self.l2 = l2
        self._scale = width**-0.5
        inputs = 2 * width + features
        self.direct = nn.Linear(inputs, outputs)
        self.hidden = nn.Linear(inputs, width)
        self.last = nn.Linear(width, outputs, bias=False)
        signs = torch.randn(width, outputs).sign()
        self.register_buffer("signs", signs * signs[:, :1])

    def forward(self, outputs: Tensor, pairs: Pairs | None) -> Tensor:
        if pairs is None:
            return outputs
        sources = outputs.index_select(0, pairs.sources)
        targets = outputs.index_select(0, pairs.targets)
        joined = torch.cat([sources, targets, pairs.features], 1)
        learned = self.direct(joined) + self.last(self.hidden(joined).relu())
        return self._scale * (sources * targets) @ self.signs + learned

    def regularized(self, loss_sum: Tensor, outputs: Tensor, pairs: Pairs | None) -> Tensor:
        assert pairs is not None
        ends = torch.cat([pairs.sources, pairs.targets])
        squared_lengths = outputs.square().sum(1).index_select(0, ends)
        return loss_sum + self._scale * self.l2 * squared_lengths.sum()


class Dot(Head):
    """The link prediction head that scores a pair by the dot product of its ends' outputs.

    Unless `temperature` is 0, the outputs are normalised first, so that a score is their cosine
    divided by the temperature.
    """

    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def queries(self, sources: Tensor) -> Tensor:
        """Return the vectors that the targets' outputs are multiplied with, one for each source."""
        return sources

    def normalized(self, outputs: Tensor, epsilon: float = _EPSILON) -> Tensor:
        """Return the nodes' outputs as they are scored."""
        if not self.temperature:
            return outputs
        squared_lengths = outputs.square().sum(1, keepdim=True) + epsilon
        return outputs * (self.temperature * squared_lengths).rsqrt()

    def forward(self, outputs: Tensor, pairs: Pairs | None) -> Tensor:
        """Return each pair's score, then its source's with each negative: [pairs, 1 + negatives].

        A negative that is one of the pair's own ends scores minus infinity. Where `pairs` have
        `log_chances`, those are subtracted, so that a softmax estimates the one over all targets.
        Without `pairs`, return the nodes' outputs as they would be scored.
        """
        outputs = self.normalized(outputs)
        if pairs is None:
            return outputs
        sources = outputs.index_select(0, pairs.sources)
        targets = outputs.index_select(0, pairs.targets)
        negatives = outputs.index_select(0, pairs.negatives)
        queries = self.queries(sources)
        is_end = pairs.negatives == pairs.targets[:, None]
        is_end |= pairs.negatives == pairs.sources[:, None]
        negative_scores = (queries @ negatives.T).masked_fill(is_end, -torch.inf)
        positive_scores = (queries * targets).sum(1, keepdim=True)
        if len(pairs.log_chances):
            positive_scores = positive_scores - pairs.log_chances[: len(targets), None]
            negative_scores = negative_scores - pairs.log_chances[len(targets) :]
        return torch.cat([positive_scores, negative_scores], 1)


class DistMult(Dot):
    """DistMult (Yang et al., 2015): a dot product with a learned weight for each coordinate."""

    def __init__(self, width: int, temperature: float) -> None:
        super().__init__(temperature)
        self.relation = nn.Parameter(torch.ones(width))

    def queries(self, sources: Tensor) -> Tensor:
        return sources * self.relation


class Biased(Dot):
    """Another head's score, plus the plain product of the last columns of the two ends' outputs.

    With `one_type`, a node is both a source and a target, and its query has those columns reversed.
    So the columns (b, 1) add each end's own b.
    """

    sharpness: Tensor
    """The factor on the other head's score, which `fit_sharpness` sets.

    In training it is at least 1, so that the rows go on learning.
    """

    def __init__(self, inner: Dot, columns: int, one_type: bool) -> None:
        super().__init__(inner.temperature)
        self.inner, self._columns, self._one_type = inner, columns, one_type
        self.register_buffer("sharpness", torch.ones(()))

    def normalized(self, outputs: Tensor, epsilon: float = _EPSILON_BESIDE_BIASES) -> Tensor:
        values, biases = outputs.tensor_split([-self._columns], 1)
        sharpness = self.sharpness.clamp(min=1) if self.training else self.sharpness
        values = self.inner.normalized(values, epsilon) * sharpness.sqrt()
        return torch.cat([values, biases], 1)

    def queries(self, sources: Tensor) -> Tensor:
        values, biases = sources.tensor_split([-self._columns], 1)
        biases = biases.flip(1) if self._one_type else biases
        return torch.cat([self.inner.queries(values), biases], 1)
