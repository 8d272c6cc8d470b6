"""All that `quietgnn` exports: the entry points, and what a user's own part is built from."""

from quietgnn.api.batch import Batch
from quietgnn.api.graphs import Graph, from_arrays, from_dgl, from_pandas, from_pyg
from quietgnn.api.loader import Loader
from quietgnn.api.logs import read_epochs, read_runs
from quietgnn.api.runs import Run, train
from quietgnn.api.scorer import Scorer
from quietgnn.comm.wire.codecs import Codec
from quietgnn.datasets.base import Dataset
from quietgnn.errors import QuietGNNError
from quietgnn.graph.graph import Relation, Split
from quietgnn.graph.partitioners.base import Partitioner
from quietgnn.graph.writer import GraphWriter
from quietgnn.models.base import Model
from quietgnn.models.layers import LinearLayer, MessageTerm
from quietgnn.parallel.home import Home
from quietgnn.reduction.reduce import Reduction, ReductionRequest
from quietgnn.sampling.neighbors import Neighbors
from quietgnn.sampling.sampler import Sampler
from quietgnn.store.cache.knapsack import Candidates, fill
from quietgnn.store.cache.policy import FixedPolicy, Problem, RowClass, Table
from quietgnn.store.cache.rapid import EpochPolicy
from quietgnn.tasks.base import Task
from quietgnn.tasks.classification import Classification
from quietgnn.tasks.links import LinkPrediction
from quietgnn.tasks.metrics import Metric
from quietgnn.tasks.regression import Regression
from quietgnn.version import __version__

__all__ = [
    "Batch",
    "Candidates",
    "Classification",
    "Codec",
    "Dataset",
    "EpochPolicy",
    "FixedPolicy",
    "Graph",
    "GraphWriter",
    "Home",
    "LinearLayer",
    "LinkPrediction",
    "Loader",
    "MessageTerm",
    "Metric",
    "Model",
    "Neighbors",
    "Partitioner",
    "Problem",
    "QuietGNNError",
    "Reduction",
    "ReductionRequest",
    "Regression",
    "Relation",
    "RowClass",
    "Run",
    "Sampler",
    "Scorer",
    "Split",
    "Table",
    "Task",
    "__version__",
    "fill",
    "from_arrays",
    "from_dgl",
    "from_pandas",
    "from_pyg",
    "read_epochs",
    "read_runs",
    "train",
]
