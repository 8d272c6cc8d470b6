"""Spectra and reduced rows under `work_dir`. Each type's are made once, and serve any split."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from quietgnn.graph.disk import row_chunks
from quietgnn.graph.graph import Decoding, TypedGraph
from quietgnn.graph.sparse import FeatureRows
from quietgnn.reduction.encoding import fit_int8, to_float16, to_int8
from quietgnn.reduction.pca import Spectrum, analyze
from quietgnn.storage.artifacts import artifact_path, build_once, map_array, save_feature_rows
from quietgnn.storage.manifests import Manifest
from quietgnn.tracking.console import Console

FORMAT = 1
LEAST_COMPONENTS = 512
"""The fewest components to compute, so that a sweep over levels analyses each type once."""


@dataclass(frozen=True)
class ReductionStore:
    """A cache on disk of a graph's principal components and reduced feature rows."""

    graph: TypedGraph
    work_dir: Path
    console: Console

    def spectrum(self, name: str, width: int) -> Spectrum:
        """Return at least `width` principal components of the node type `name`."""
        features = self.graph.features[name]
        next_power_of_two = 1 << (width - 1).bit_length()
        count = min(features.shape[1], max(LEAST_COMPONENTS, next_power_of_two))
        folder = self._folder("spectra", name, count)

        def build(draft: Path) -> Manifest:
            self.console.say(f"Finding the principal components of {name}, once")
            passes = partial(self._chunks, features, f"Analysing {name}")
            spectrum = analyze(passes, features.shape[1], count)
            for field, array in spectrum._asdict().items():
                np.save(draft / f"{field}.npy", array)
            return {"type": name}

        build_once(folder, FORMAT, build)
        return Spectrum(*(map_array(folder / f"{field}.npy") for field in Spectrum._fields))

    def rows(self, name: str, width: int, dtype: str) -> tuple[FeatureRows, Decoding | None]:
        """Return a type's rows at this width and number type, and for int8 their decoding.

        Rows that keep their full width are not projected onto the principal components.
        """
        if self.leaves_alone(name, width, dtype):
            return self.graph.features[name], None
        folder = self._folder("reductions", name, width, dtype)
        build_once(folder, FORMAT, partial(self._write, name, width, dtype))
        rows = map_array(folder / "rows.npy")
        decoding = Decoding(*map_array(folder / "decoding.npy")) if dtype == "int8" else None
        return rows, decoding

    def leaves_alone(self, name: str, width: int, dtype: str) -> bool:
        """Tell whether a type's original rows serve as they are, at this width and number type."""
        features = self.graph.features[name]
        return width == features.shape[1] and dtype in ("float32", features.dtype.name)

    def _write(self, name: str, width: int, dtype: str, draft: Path) -> Manifest:
        """Write a type's projected and converted rows into the folder `draft`."""
        rows = self.graph.features[name]
        shape = (len(rows), width)
        projected_file = draft / "float32.npy"
        if width < rows.shape[1]:
            project = partial(self.spectrum(name, width).project, width=width)
            chunks: Iterable[np.ndarray] = map(project, self._chunks(rows, f"Projecting {name}"))
            if dtype == "int8":  # int8 takes two passes, which a projected copy serves faster.
                save_feature_rows(projected_file, shape, np.dtype(np.float32), chunks)
                rows = map_array(projected_file)
        else:
            chunks = self._chunks(rows, f"Converting {name}")

        if dtype == "float16":
            chunks = map(partial(to_float16, node_type=name), chunks)
        elif dtype == "int8":
            decoding = fit_int8(self._chunks(rows, f"Scaling {name}"))
            np.save(draft / "decoding.npy", np.stack(decoding))
            chunks = (to_int8(c, decoding) for c in self._chunks(rows, f"Converting {name}"))
        save_feature_rows(draft / "rows.npy", shape, np.dtype(dtype), chunks)
        projected_file.unlink(missing_ok=True)
        return {"type": name, "width": width, "dtype": dtype}

    def _folder(self, kind: str, name: str, *settings: int | str) -> Path:
        inputs = [FORMAT, self.graph.key, name, *settings]
        return artifact_path(self.work_dir, kind, f"{self.graph.label}_{name}", inputs)

    def _chunks(self, rows: FeatureRows, description: str) -> Iterator[np.ndarray]:
        """Read `rows` a chunk at a time, under a progress bar that has this `description`."""
        slices = list(row_chunks(*rows.shape))
        return (rows[chunk] for chunk in self.console.track(slices, description, len(slices)))
