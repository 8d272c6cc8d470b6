"""Trains one job, from its config to the files in its folder."""

import os
import shutil
import signal
import time
from collections.abc import Collection
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch

from quietgnn.comm.interface import SHAPED_RATE_VARIABLE
from quietgnn.comm.peers import Peers
from quietgnn.config.components import option_class
from quietgnn.config.saved import save_config
from quietgnn.config.schema import Config
from quietgnn.errors import Interrupted, QuietGNNError
from quietgnn.graph.graph import TypedGraph
from quietgnn.job import training_labels
from quietgnn.job.assembly import Assembly, assemble
from quietgnn.job.describe import describe_graph, main_choices, run_name
from quietgnn.job.folders import lock_run_dir
from quietgnn.job.identity import cache_settings, checkpoint_identity, schedule_settings
from quietgnn.job.outputs import remove_stale_outputs
from quietgnn.job.preflight import check_capacity, require_all_sets, warn_of_settings
from quietgnn.job.rank import running
from quietgnn.job.resolve import resolve
from quietgnn.job.signals import Signals
from quietgnn.job.trained import has_checkpoint
from quietgnn.tasks.predictions import PREDICTIONS
from quietgnn.tracking.energy import metering
from quietgnn.tracking.wandb_writer import RunLog, open_log
from quietgnn.training.checkpoints import Checkpoints
from quietgnn.training.loop import Hooks, Trainer
from quietgnn.training.summary import (
    Summary,
    epoch_line,
    print_closing_table,
    summarize,
    write_summary,
)


def train_job(
    composed: Config,
    peers: Peers,
    device: torch.device,
    typed: Collection[str] = (),
    signals: Signals | None = None,
) -> Summary:
    """Train in the folder `run_dir`, and return the summary. Collective.

    Rank 0 alone prints, and writes all but the checkpoints.

    Args:
        composed: The job's config, before it is resolved.
        peers: The job's ranks.
        device: This rank's device.
        typed: The keys that the user has set.
        signals: Tells whether the job has been asked to save and stop.
    """
    start, folder = time.perf_counter(), Path(str(composed.run_dir))
    with ExitStack() as stack:
        runtime = stack.enter_context(running(composed, peers, device))
        if peers.rank == 0:
            stack.enter_context(lock_run_dir(folder, composed.resume))
        config, source = resolve(composed, peers, typed)

        def introduce(graph: TypedGraph) -> None:
            resumes = config.resume and any(peers.share(has_checkpoint(folder)))
            if config.train.evaluate and not resumes:
                require_all_sets(graph)
            runtime.console.say(describe_graph(config.dataset.name, graph))
            runtime.console.say(f"{main_choices(config)}, on {peers.size} {device.type} rank(s)")

        job = assemble(config, source, runtime, introduce)
        warn_of_settings(job)
        check_capacity(job, folder)
        trainer = job.make_trainer()
        stack.callback(trainer.loader.close)
        metric = trainer.task.choose_metric(config.train.metric)
        checkpoints = _restore(job, trainer, folder)
        log = stack.enter_context(_start_records(job, trainer, checkpoints, folder))
        signals = signals or stack.enter_context(Signals())
        summary = _Training(job, trainer, metric, checkpoints, log, signals, start).run(folder)
        if peers.rank == 0:
            log.result(summary)
            write_summary(summary, folder / "summary.json")

    print_closing_table(summary, runtime.console)
    runtime.console.say(f"Saved in {folder}")
    return summary


def _restore(job: Assembly, trainer: Trainer, folder: Path) -> Checkpoints:
    """Give the trainer the state that it starts from, and return the run's checkpoints."""
    config = job.saved_config
    checkpoints = Checkpoints(
        folder / "checkpoints",
        trainer,
        checkpoint_identity(config, job.graph),
        schedule_settings(config),
        cache_settings(config),
    )
    if config.resume:
        checkpoints.resume()
    if not checkpoints.earlier["resumes"]:
        job.source.initialize(trainer, job.graph)
    return checkpoints


def _start_records(
    job: Assembly, trainer: Trainer, checkpoints: Checkpoints, folder: Path
) -> AbstractContextManager[RunLog]:
    """On rank 0, write the run's config and inputs, and open its log. Other ranks log nothing."""
    if job.runtime.peers.rank > 0:
        return nullcontext(RunLog(None))
    config = job.saved_config
    if not checkpoints.earlier["resumes"]:
        if (folder / "summary.json").exists():
            raise QuietGNNError(
                f"{folder} is finished, and has no checkpoint. Choose another run_dir."
            )
        for name in ("inputs", training_labels.FOLDER):  # A failed start may have left them.
            shutil.rmtree(folder / name, ignore_errors=True)
    elif not trainer.progress.finished(config.train.epochs, config.train.patience):
        remove_stale_outputs(folder, list(job.raw.num_nodes))
    save_config(config, folder)
    job.save_inputs(folder / "inputs")
    if option_class(config.model).reads_labels:
        training_labels.save_training_labels(folder, job.raw)
    return open_log(folder, run_name(config), config.tree())


@dataclass(frozen=True)
class _Training(Hooks):
    """Runs the trainer's loop, and logs, saves and stops it between steps and epochs."""

    job: Assembly
    trainer: Trainer
    metric: str
    checkpoints: Checkpoints
    log: RunLog
    signals: Signals
    start: float
    """The value of `time.perf_counter` when the job began."""

    def run(self, folder: Path) -> Summary:
        """Train, score the best model, write its predictions, and return the summary."""
        trainer, train, runtime = self.trainer, self.job.config.train, self.job.runtime
        for number, record in enumerate(trainer.progress.epochs):  # A kill may have cut the log.
            self.log.epoch(number, record)
        self.signals.defer()
        leads_machine = runtime.peers.rank == runtime.peers.machine_ranks[0]
        with metering(runtime.bus.device, whole_machine=leads_machine) as energy:
            trainer.fit(train.epochs, self.metric if train.evaluate else None, self, train.patience)
        if len(trainer.progress.epochs) < train.epochs:
            runtime.console.say(f"Stopped, as {train.patience} epoch(s) brought no better model.")
        if any(runtime.peers.share(self.stopping())):
            raise Interrupted(self.signals.received or signal.SIGTERM)
        self.signals.release()

        scores = self._evaluate_best(folder) if train.evaluate else {}
        seconds = time.perf_counter() - self.start
        summary = summarize(trainer, self.metric, seconds, energy, self.checkpoints.earlier)
        summary |= {"task": self.job.config.task.name, **scores, "reduction": self.job.reduction}
        return summary | {
            "shaped_bits_per_second": float(os.getenv(SHAPED_RATE_VARIABLE, 0)) or None
        }

    def stopping(self) -> bool:
        return self.signals.received > 0

    def after_epoch(self) -> None:
        train, epochs = self.job.config.train, self.trainer.progress.epochs
        self.log.epoch(len(epochs) - 1, epochs[-1])
        is_last = self.trainer.progress.finished(train.epochs, train.patience)
        if is_last or len(epochs) % (train.checkpoint_every or train.epochs) == 0:
            self.checkpoints.save(time.perf_counter() - self.start)
        metrics = self.trainer.task.metrics
        line = epoch_line(len(epochs) - 1, train.epochs, epochs[-1], self.metric, metrics)
        self.job.runtime.console.say(line)

    def stop(self) -> None:
        folder = self.checkpoints.save(time.perf_counter() - self.start)
        self.job.runtime.console.say(
            f"Saved {folder}. To go on, add resume=true run_dir={self.job.config.run_dir}"
        )
        raise Interrupted(self.signals.received or signal.SIGTERM)

    def _evaluate_best(self, folder: Path) -> Summary:
        """Score the best model beside the task's baseline, and write its predictions."""
        task, progress, train = self.trainer.task, self.trainer.progress, self.job.config.train
        evaluator = self.job.final_evaluator(self.trainer.evaluator)
        task.calibrate(evaluator)
        best = progress.epochs[progress.best_epoch or 0]
        validated = {name: best.get(f"val_{name}") for name in task.metrics}
        if evaluator.layerwise or self.trainer.validator(best).task is not task:
            validated = evaluator.scores("validation", self.metric)
        tested = evaluator.scores("test", self.metric)
        scores = {f"val_{name}": validated.get(name) for name in task.metrics}
        scores |= {f"test_{name}": tested.get(name) for name in task.metrics}
        if len(task.seeds("test")):
            scores |= task.compare(tested, "test", self.metric)
        elif len(task.seeds("validation")):
            scores |= task.compare(validated, "validation", self.metric)
        if train.predict:
            evaluator.write_predictions(folder / f"{PREDICTIONS}.{train.output_format}")
        return scores
