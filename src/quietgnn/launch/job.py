"""One job, from its config to the files in its folder."""

import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import torch
from omegaconf import OmegaConf

from quietgnn.comm.peers import Peers
from quietgnn.config.schema import Config
from quietgnn.graph.graph import Graph
from quietgnn.launch.agreement import agree_on_data
from quietgnn.launch.assemble import make_graph, make_reduced, make_runtime, make_trainer
from quietgnn.tracking.energy import metering
from quietgnn.tracking.wandb_writer import open_log
from quietgnn.training.loop import Record
from quietgnn.training.predictions import write_predictions
from quietgnn.training.summary import (
    Summary,
    epoch_line,
    print_closing_table,
    summarize,
    write_summary,
)


def run_job(config: Config, folder: Path, peers: Peers, device: torch.device) -> Summary:
    """Collective. Rank 0 alone prints and writes."""
    start = time.perf_counter()
    config = replace(config, ranks=peers.size, run_dir=str(folder))
    train, wandb = config.train, config.wandb
    runtime = make_runtime(config, peers, device)
    console = runtime.console

    graph = make_graph(config, runtime)
    console.say(describe(config.dataset.name, graph))
    choices = [
        f"{g}={getattr(config, g).name}" for g in ("model", "cache", "reduction", "parallel")
    ]
    console.say(f"{' '.join(choices)}, on {peers.size} {device.type} rank(s)")
    graph, reduction = make_reduced(config, graph, peers.size, runtime)
    agree_on_data(peers, graph)
    trainer = make_trainer(config, graph, runtime)

    with ExitStack() as stack:
        log = None
        if peers.rank == 0:
            folder.mkdir(parents=True, exist_ok=True)
            OmegaConf.save(asdict(config), folder / "config.yaml")
            name = f"{config.dataset.name} {' '.join(choices)} seed={config.seed}"
            log = stack.enter_context(open_log(folder, name, asdict(config), **asdict(wandb)))

        def on_epoch(epoch: int, record: Record) -> None:
            console.say(epoch_line(epoch, train.epochs, record))
            if log:
                log.epoch(epoch, record)

        with metering(device, whole_machine=peers.rank == peers.neighbors[0]) as energy:
            fit = trainer.fit(train.epochs, train.evaluate, on_epoch)
        test_accuracy = trainer.accuracy(graph.split.test) if train.evaluate else None
        if train.evaluate and train.predict:
            write_predictions(trainer, folder / "predictions.csv")
        summary = summarize(trainer, fit, test_accuracy, time.perf_counter() - start, energy)
        summary["reduction"] = reduction
        if log:
            log.result(summary)
            write_summary(summary, folder / "summary.json")

    print_closing_table(summary, console)
    console.say(f"Saved in {folder}")
    return summary


def describe(name: str, graph: Graph) -> str:
    def nodes(node_type: str, count: int) -> str:
        features = graph.features.get(node_type)
        rows = "learned rows" if features is None else f"{features.shape[1]} features"
        return f"{count:,} {node_type} ({rows})"

    train, validation, test = map(len, graph.split)
    return (
        f"{name}: {', '.join(map(nodes, graph.num_nodes, graph.num_nodes.values()))}; "
        f"{graph.num_edges:,} edges in {len(graph.adjacency)} relation(s)\n"
        f"Predicting {len(graph.task.class_names)} classes of {graph.task.node_type}: "
        f"{train:,} training, {validation:,} validation and {test:,} test nodes"
    )
