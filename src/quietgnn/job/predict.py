"""The `predict` command: a run's best model on its own graph, or on a later copy."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from quietgnn.comm.peers import Peers
from quietgnn.comm.runtime import Runtime
from quietgnn.config.components import build, option_class
from quietgnn.config.saved import load_config
from quietgnn.config.schema import Config
from quietgnn.datasets.prepared import Prepared
from quietgnn.datasets.tables.sheet import Sheet
from quietgnn.errors import QuietGNNError
from quietgnn.graph.disk import open_graph
from quietgnn.graph.graph import TypedGraph
from quietgnn.job.agreement import agree_on_data
from quietgnn.job.assembly import make_setup
from quietgnn.job.inputs import RunInputs
from quietgnn.job.outputs import PredictionFiles
from quietgnn.job.predictor import RunPredictor
from quietgnn.job.rank import running, select_device
from quietgnn.job.sources.predicting import Predicting
from quietgnn.job.sources.resumed import Resumed
from quietgnn.job.sources.shipped import Shipped
from quietgnn.job.trained import best_checkpoint, open_inputs
from quietgnn.tasks.links import LinkPrediction
from quietgnn.tasks.predictions import PREDICTIONS, PROBABILITIES, RECOMMENDATIONS
from quietgnn.training.checkpoint_files import Checkpoint

SETTABLE = (
    *("dataset.path", "dataset.encoding", "dataset.scale", "work_dir", "device"),
    *("train.batch_size", "train.eval_fanout", "train.kernels", "train.rows_on", "train.precision"),
    *("ranks", "train.inference", "train.output_format", "disk.budget"),
)
"""The keys that `predict` may set. All others are fixed by the run."""


@dataclass(frozen=True)
class Question:
    """What is asked of a run. With nothing set, it is the predictions for the run's own graph."""

    overrides: Sequence[str] = ()
    output: Path | None = None
    """The folder to write to. By default it is the run's own, or one under its `predicted/`."""
    representations: bool = False
    node_type: str | None = None
    """The type whose representations are asked for. By default they are the target's."""
    top: int | None = None
    """How many links to recommend for each source."""
    sources: Path | Sheet | None = None
    """The sources to recommend links for. By default they are all."""
    pairs: Path | Sheet | None = None
    """The edges to predict, in place of the graph's own."""
    prepared: Path | None = None
    """A prepared graph to use in place of the dataset's files."""
    serves: bool = False
    """Whether any edges may be asked about later, as they are of a scorer."""

    @property
    def represents(self) -> bool:
        """Whether representations are asked for, of the target's type or of another."""
        return self.representations or self.node_type is not None

    @property
    def names_other_data(self) -> bool:
        """Whether an override changes the dataset's files, or how they are read."""
        return any(override.startswith("dataset.") for override in self.overrides)


def predict(run: Path, question: Question, peers: Peers) -> Path:
    """Answer a question with a run's best model, and return the folder written to. Collective."""
    config = load_config(run, question.overrides, SETTABLE).updated({"ranks": peers.size})
    with ExitStack() as stack:
        runtime = stack.enter_context(running(config, peers, select_device(config.device)))
        predictor = open_predictor(run, question, config, runtime, stack)
        return _answer(run, question, predictor)


def open_predictor(
    run: Path, question: Question, config: Config, runtime: Runtime, stack: ExitStack
) -> RunPredictor:
    """Open a run's best model, and the graph that is asked about. Collective.

    The predictor's temporary files last until `stack` is closed.
    """
    inputs = open_inputs(run)
    shipped = None if question.prepared else Shipped.find(runtime.work_dir)
    _check(question, config, inputs, shipped)
    checkpoint = best_checkpoint(run, list(inputs.manifest["types"]), runtime)
    if not (run / "summary.json").exists():
        runtime.console.warn(f"{run} is unfinished. This is its best model so far.")

    scratch = stack.enter_context(_machines_scratch(runtime))
    read_only = runtime.spill_dir != runtime.work_dir
    writable = replace(runtime, work_dir=scratch) if read_only and not shipped else runtime
    if shipped:
        graph = shipped.prepared(config, runtime)
    else:
        graph = _open_graph(question, config, inputs, runtime, writable)
    agree_on_data(runtime.peers, graph)
    trained_on = inputs.describes(graph)
    if not trained_on:
        inputs.compare(inputs.conform(graph), runtime.console)

    as_trained = config if trained_on else load_config(run)
    details = _task_details(as_trained, checkpoint, inputs, shipped, writable)
    split_name = checkpoint.manifest["identity"]["dataset.split"]
    source = Predicting(graph, inputs, split_name, scratch, shipped)
    return RunPredictor(config, source, checkpoint, details, writable)


def _answer(run: Path, question: Question, predictor: RunPredictor) -> Path:
    """Choose the files and their folder, write them, and return the folder."""
    top, sources, pairs, source = question.top, question.sources, question.pairs, predictor.source
    trained_on = source.inputs.describes(source.opened)
    pairs_file = pairs if isinstance(pairs, Path) else None
    sources_file = sources if isinstance(sources, Path) else None
    goes_elsewhere = question.output or question.names_other_data or pairs or sources
    beside_run = trained_on and not goes_elsewhere
    # With representations alone asked for, the run's own predictions serve.
    has_predictions = beside_run and any(run.glob(f"{PREDICTIONS}.*"))
    represents_only = question.represents and has_predictions
    predicts = bool(pairs) or not (top or represents_only)

    files = PredictionFiles(run, predictor.config, question.overrides, predictor.runtime.peers)
    if top:
        of_some = {"sources": str(sources_file.resolve())} if sources_file else {}
        files.add_table(RECOMMENDATIONS, top=top, **of_some)
    if predicts:
        tables = [PREDICTIONS, PROBABILITIES] if source.inputs.has_classes else [PREDICTIONS]
        for table in tables:
            files.add_table(table, pairs=pairs_file and str(pairs_file.resolve()))
    if question.represents:
        files.add_representations(question.node_type)
    asked_file = pairs_file or sources_file
    subfolder = run / "predicted" / (asked_file.name if asked_file else source.opened.key)
    folder = files.choose_folder(question.output, [run, subfolder] if beside_run else [subfolder])

    with files.writing(folder):
        if top:
            predictor.recommend(top, sources, folder)
        if predicts:
            predictor.predict(folder, pairs, whole=bool(pairs) or not trained_on)
        if question.represents:
            predictor.represent(question.node_type, folder)
    return folder


def _check(question: Question, config: Config, inputs: RunInputs, shipped: Shipped | None) -> None:
    """Refuse a question that this run, or this machine's share of the data, cannot answer."""
    top, pairs = question.top, question.pairs
    if top is not None and not issubclass(option_class(config.task), LinkPrediction):
        raise QuietGNNError(f"--top is for task=link_prediction, and this is {config.task.name}.")
    if question.sources is not None and top is None:
        raise QuietGNNError("--sources lists whom to recommend links for. Add --top 10.")
    if top is not None and top < 1:
        raise QuietGNNError(f"--top must be 1 or more, and not {top}.")
    if config.train.inference == "layerwise" and not option_class(config.model).is_layerwise():
        raise QuietGNNError(
            "This model's layers cannot be run one at a time. Remove train.inference."
        )
    history = inputs.history
    rolls = history and history.timed and config.task.history == "rolling"
    needs_sampling = rolls or inputs.has_label_times or config.train.sampler == "recent"
    if config.train.inference == "layerwise" and needs_sampling:
        raise QuietGNNError(
            "This run reads each node's neighbours as of a time, which cannot be done layer by "
            "layer. Remove train.inference. To read all of them, type train.eval_fanout=[-1]."
        )
    if pairs and not inputs.edges:
        raise QuietGNNError("--pairs is for a run that predicts edges, and this predicts nodes.")
    if question.serves and not inputs.edges:
        raise QuietGNNError("A scorer is for a run that predicts edges, and this predicts nodes.")
    needs_all_edges = top or pairs or question.serves or (question.representations and inputs.edges)
    if shipped and (needs_all_edges or question.node_type or question.names_other_data):
        raise QuietGNNError(
            f"{shipped.work_dir} has one machine's rows, which serve for the run's own predictions "
            "alone. Give another work_dir, on a machine that has all the data."
        )


@contextmanager
def _machines_scratch(runtime: Runtime) -> Iterator[Path]:
    """Yield a temporary folder that the ranks of a machine share. Collective."""
    peers, name = runtime.peers, ""
    runtime.spill_dir.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if peers.rank == peers.machine_ranks[0]:
            name = stack.enter_context(tempfile.TemporaryDirectory(dir=runtime.spill_dir))
        yield Path(peers.share(name)[peers.machine_ranks[0]])
        peers.barrier()


def _open_graph(
    question: Question, config: Config, inputs: RunInputs, runtime: Runtime, writable: Runtime
) -> TypedGraph:
    """Open the graph that is asked about, which is prepared in `writable`'s folder if need be."""
    if question.prepared:
        dataset = Prepared(name="own", path=str(question.prepared))
    else:
        dataset = build(config.dataset).like(inputs.encoding)
    work_dir = runtime.work_dir if dataset.is_prepared(runtime.work_dir) else writable.work_dir
    return open_graph(dataset.prepare(work_dir, runtime.console))


def _task_details(
    config: Config,
    checkpoint: Checkpoint,
    inputs: RunInputs,
    shipped: Shipped | None,
    runtime: Runtime,
) -> dict[str, Any]:
    """Return the run's `Task.details`, from its summary or its checkpoint, or else anew."""
    summary = checkpoint.folder.parents[1] / "summary.json"
    if summary.exists():
        return dict(json.loads(summary.read_text()))
    if checkpoint.manifest["task"] is not None or not inputs.has_classes:
        return dict(checkpoint.manifest["task"] or {})
    graph = (shipped or Resumed(inputs)).graph(config, runtime)
    return make_setup(config, graph, runtime).task.details()
