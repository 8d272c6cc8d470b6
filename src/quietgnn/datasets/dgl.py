"""A graph from DGL: a `dgl.save_graphs` file, or a `dgl.data` class by name.

Relations are taken as they are. Nodes carry `feat`, `label` and the usual masks.
"""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from quietgnn.datasets.arrays import MASK_FIELDS, as_split, choose_target, masks_of, warn_left_out
from quietgnn.datasets.base import Dataset
from quietgnn.datasets.labels import encode_labels
from quietgnn.datasets.splits import shipped_split
from quietgnn.dgl_adapter import import_dgl
from quietgnn.errors import QuietGNNError, suggestion
from quietgnn.graph.graph import Relation
from quietgnn.graph.writer import GraphWriter

_FROM_FILE = "dgl"


@dataclass(frozen=True, kw_only=True)
class DGLDataset(Dataset):
    """`name` is a class in `dgl.data`, or else `dgl`."""

    path: str | None = None
    """The file; or for a class, the folder that DGL keeps its data in."""
    target: str | None = None
    split: str | None = None
    """It is here because a random one needs no sound masks."""
    revision: ClassVar[int] = 2

    def files(self) -> list[Path]:
        if self.name != _FROM_FILE:
            return []
        if self.path is None or not Path(self.path).is_file():
            raise QuietGNNError(
                (f"{self.path} is not a file. " if self.path else "")
                + "dataset=dgl needs dataset.path=FILE, written by dgl.save_graphs, or a class of "
                "dgl.data, as in dataset.name=KarateClubDataset."
            )
        return [Path(self.path)]

    def write(self, writer: GraphWriter) -> None:
        dgl = import_dgl()
        try:
            graphs = dgl.load_graphs(self.path)[0] if self.files() else self._from_class(dgl)
        except (dgl.DGLError, OSError, RuntimeError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise QuietGNNError(f"DGL could not load {self.path or self.name}: {cause}") from error
        if len(graphs) != 1:
            raise QuietGNNError(f"{self.path or self.name} holds {len(graphs)} graphs, not one.")
        target = self.target or getattr(graphs, "predict_category", None)
        write_dgl_graph(writer, graphs[0], target, self.split)

    def _from_class(self, dgl: Any) -> Any:
        names = [name for name in vars(dgl.data) if name.endswith("Dataset")]
        if self.name not in names:
            raise QuietGNNError(f"dgl.data has no {self.name}. {suggestion(self.name, names)}")
        maker = getattr(dgl.data, self.name)
        options = {"raw_dir": self.path, "verbose": False}
        accepted = inspect.signature(maker).parameters
        return maker(**{key: value for key, value in options.items() if key in accepted})


def write_dgl_graph(
    writer: GraphWriter, graph: Any, target: str | None, kind: str | None = None
) -> None:
    labelled = [name for name in graph.ntypes if "label" in graph.nodes[name].data]
    target = choose_target(labelled, target, "label")
    for name in graph.ntypes:
        features = graph.nodes[name].data.get("feat")
        if features is not None:
            features = features.detach().float().unsqueeze(-1).flatten(1).numpy()
        writer.add_nodes(name, graph.num_nodes(name), features)
    for relation in graph.canonical_etypes:
        sources, targets = graph.edges(etype=relation)
        writer.add_relation(Relation(*relation), sources.numpy(), targets.numpy())
    data = graph.nodes[target].data
    labels, class_names = encode_labels(data["label"].numpy(), f"The label of '{target}'")
    split = shipped_split(writer, target, kind, lambda: as_split(masks_of(data), labels), labels)
    writer.set_target(target, labels, class_names, split)
    fields = {f"'{name}'": graph.nodes[name].data for name in graph.ntypes}
    fields |= {str(Relation(*own)): graph.edges[own].data for own in graph.canonical_etypes}
    used = {f"'{name}'": {"feat"} for name in graph.ntypes}
    used[f"'{target}'"] |= {"label", *MASK_FIELDS}
    warn_left_out(writer, fields, used, "feat")
