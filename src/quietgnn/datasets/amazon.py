"""Amazon Photo, in the npz file of Shchur et al. (2018). It ships no split."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse

from quietgnn.datasets.base import Dataset, parsing, require_files, write_undirected
from quietgnn.graph.disk import GraphWriter
from quietgnn.graph.graph import Relation


@dataclass(frozen=True, kw_only=True)
class AmazonPhoto(Dataset):
    path: str

    def files(self) -> list[Path]:
        path = Path(self.path)
        path = path if path.is_file() else path / "amazon_electronics_photo.npz"
        return require_files(self.name, [path], "https://github.com/shchur/gnn-benchmark")

    def write(self, writer: GraphWriter) -> None:
        (path,) = self.files()
        with parsing(path), np.load(path) as arrays:
            edges, features = (
                scipy.sparse.csr_matrix(
                    tuple(arrays[f"{name}_{part}"] for part in ("data", "indices", "indptr")),
                    tuple(arrays[f"{name}_shape"]),
                )
                for name in ("adj", "attr")
            )
            edges.check_format()
            features.check_format()
            labels, class_names = arrays["labels"], arrays["class_names"].astype(str).tolist()
        relation = Relation("product", "bought_with", "product")
        write_undirected(writer, relation, features, *edges.nonzero())
        writer.set_task("product", labels, class_names)
