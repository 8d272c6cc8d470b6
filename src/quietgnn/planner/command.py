"""The `plan` command."""

import json
import math
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from quietgnn.config.components import build, option_class
from quietgnn.config.compose import compose_jobs
from quietgnn.config.schema import Config
from quietgnn.errors import QuietGNNError
from quietgnn.job.folders import new_folder
from quietgnn.job.rank import select_device
from quietgnn.planner.advice import Planned, advised_setting, best_first, payback, train_commands
from quietgnn.planner.candidates import Candidate, candidates
from quietgnn.planner.forecast import Cluster
from quietgnn.planner.plan import Forecast, plan_job
from quietgnn.planner.sample import EDGE_BUDGET
from quietgnn.storage.capacity import memory_limit
from quietgnn.storage.output_record import publishing, require_replaceable
from quietgnn.store.cache.budget import Budget
from quietgnn.tracking.console import Console
from quietgnn.units import format_bytes, format_rate, parse_rate

_DEFAULT_RATE = "10gbit"
_COMPARED_RANKS = 4
"""The number of ranks for `--compare`, unless the user gives one."""
_SCALING = "predicted_scaling"
_SCALING_FILES = [f"{_SCALING}.{suffix}" for suffix in ("png", "pdf", "csv", "md", "tex")]
_OCCUPIED_HINT = "choose another run_dir"

Ranking = dict[str, list[Planned]]
"""The planned settings by the name of their family, the best first."""


@dataclass(frozen=True)
class PlanRequest:
    """The arguments of `quietgnn plan`."""

    overrides: Sequence[str]
    compare: bool = False
    """Whether to rank many settings, and not to plan only the one that is typed."""
    json: bool = False
    machines: int = 1
    latency_ms: float = 0.1
    memory: str | None = None
    """A rank's memory, such as 16GB. By default it is its share of the machine's."""
    scaling: bool = True
    """Whether a comparison draws the figure of predicted scaling."""
    trial: bool = True
    """Whether a comparison may train briefly, to see what a lossy setting costs."""
    config_dir: Path | None = None


def plan(request: PlanRequest) -> None:
    """Print a job's forecast, or a comparison of settings.

    With `request.json`, the result is one line of JSON, and all else goes to standard error.
    """
    with redirect_stdout(sys.stderr if request.json else sys.stdout):
        config, cluster, device = resolve_request(request)
        console = Console()
        if request.compare:
            result = _compare(request, config, cluster, device, console)
        else:
            forecast = plan_job(config, cluster, device, console)
            _print_forecast(forecast, Console(enabled=not request.json))
            result = forecast.as_json()
    if request.json:
        print(json.dumps(result))


def resolve_request(request: PlanRequest) -> tuple[Config, Cluster, torch.device]:
    """Check a request, and return the job, the cluster and the device that it describes."""
    first, *others = compose_jobs(request.overrides, config_dir=request.config_dir)
    if others:
        raise QuietGNNError("plan takes one job, and this experiment is a sweep. Try --compare.")
    config = first.config
    ranks = config.ranks
    if not ranks:
        ranks = _COMPARED_RANKS if request.compare else build(config.parallel).default_ranks
    if not 1 <= request.machines <= ranks or not 0 <= request.latency_ms < math.inf:
        raise QuietGNNError(
            f"--machines must be from 1 to ranks={ranks}, and --latency-ms 0 or more."
        )
    rate = parse_rate(config.link or _DEFAULT_RATE) or 0
    cluster = Cluster(ranks, request.machines, rate, request.latency_ms / 1000)
    if request.memory is not None:
        machine_bytes = int(_memory_limit(request, cluster)) * cluster.ranks_per_machine
        cluster = replace(cluster, memory_bytes=machine_bytes)
    return config, cluster, select_device(config.device)


def rank_candidates(request: PlanRequest, console: Console) -> tuple[Ranking, list[Planned]]:
    """Plan every candidate. Return the ranking of those that fit in memory, and all the others."""
    config, cluster, device = resolve_request(request)
    limit = _memory_limit(request, cluster)
    # A small plan comes first, to load the kernels and to raise any error in the data.
    plan_job(config, cluster, device, console, EDGE_BUDGET / 100)
    options = list(candidates(request.overrides, config, cluster.ranks, request.config_dir))
    all_planned = []
    for candidate in console.track(options, "Planning", len(options)):
        with suppress(QuietGNNError):  # Only the graph itself shows that some cannot run.
            quiet = Console(enabled=False)
            forecast = plan_job(candidate.config, cluster, device, quiet, EDGE_BUDGET / 10)
            all_planned.append(Planned(candidate, forecast))

    families: dict[str, list[Planned]] = {}
    too_large = []
    for planned in all_planned:
        if planned.forecast.memory_bytes <= limit:
            families.setdefault(planned.candidate.family, []).append(planned)
        else:
            too_large.append(planned)
    if not families:
        least = format_bytes(min((forecast.memory_bytes for _, forecast in too_large), default=0))
        raise QuietGNNError(
            f"No setting fits in {format_bytes(limit)} a rank: the smallest takes {least}. "
            "Use more ranks, or lower train.batch_size or cache.budget."
        )
    return {name: best_first(family) for name, family in families.items()}, too_large


def _memory_limit(request: PlanRequest, cluster: Cluster) -> float:
    """Return the bytes that a rank may take: `--memory`, or else its share of this machine's."""
    if request.memory is None:
        return (memory_limit() or math.inf) / cluster.ranks_per_machine
    with suppress(QuietGNNError):
        size = Budget.parse(request.memory).size
        if size:
            return size
    raise QuietGNNError(f"--memory {request.memory} is not a size, such as 500MB or 16GB.")


def _compare(
    request: PlanRequest, config: Config, cluster: Cluster, device: torch.device, console: Console
) -> dict[str, Any]:
    """Print each family's ranking and advice, draw the scaling figure, and return the JSON."""
    ranking, too_large = rank_candidates(request, console)
    if option_class(config.dataset).counting_only:
        request = replace(request, trial=False)
        console.say(
            f"dataset={config.dataset.name} cannot be trained on, so nothing is tried. In the "
            "commands below, put the real graph in its place."
        )
    folder = Path(config.run_dir).expanduser() if config.run_dir else None
    if request.scaling and folder:  # Checked before the trials take their time.
        identities = dict.fromkeys(_SCALING_FILES, _figure_identity(request))
        require_replaceable(folder, identities, _OCCUPIED_HINT)
    console.say(_describe_cluster(cluster, device.type))

    fitting = [planned for family in ranking.values() for planned in family]
    lossless = [planned for planned in fitting + too_large if not planned.candidate.adds_loss]
    families = {}
    for name, family in ranking.items():
        _print_family(name, family, console)
        _print_paybacks(family, fitting, console)
        advised = _advise(request, family, lossless, cluster, console)
        families[name] = _family_as_json(family, advised, fitting, cluster, request.config_dir)
    if too_large:
        limit = format_bytes(_memory_limit(request, cluster))
        console.say(f"\n{len(too_large)} more need over {limit}.")
    console.say("\nA full-graph epoch is one update, and needs model=gcn and one node type.")

    if request.scaling:
        from quietgnn.planner.scaling import draw_scaling

        chosen = _best_of_each_algorithm([planned.candidate for planned in fitting])
        folder = folder or new_folder()
        with publishing(folder, _figure_identity(request), _OCCUPIED_HINT) as draft:
            draw_scaling(chosen, cluster, device, draft / _SCALING, console)
        console.say(f"Drew {folder / _SCALING}.png")
    first_family = next(iter(families.values()))
    return {**first_family[0], "families": families}


def _advise(
    request: PlanRequest,
    family: Sequence[Planned],
    lossless: Sequence[Planned],
    cluster: Cluster,
    console: Console,
) -> Planned | None:
    """Choose a family's setting, print the commands that train it, and return it.

    A lossy setting is tried against the best of `lossless` of its kind: full-graph or mini-batch.
    """
    references = []
    if request.trial:
        full_graph = family[0].candidate.full_graph
        references = [planned for planned in lossless if planned.candidate.full_graph == full_graph]
    advised = advised_setting(family, references, console)
    if advised:
        commands = train_commands(advised.candidate, cluster, request.config_dir)
        console.say("Best: " + "\n      ".join(commands))
    else:
        console.say("None is advised, as no trial has shown that it keeps the metric.")
    return advised


def _family_as_json(
    family: Sequence[Planned],
    advised: Planned | None,
    fitting: Sequence[Planned],
    cluster: Cluster,
    config_dir: Path | None,
) -> list[dict[str, Any]]:
    """Return each setting's commands and forecast, with the advised setting first."""
    one_machine = replace(cluster, machines=1)
    return [
        {
            "command": train_commands(planned.candidate, one_machine, config_dir)[0],
            "commands": train_commands(planned.candidate, cluster, config_dir),
            "advised": planned is advised,
            "pays_after": (paid := payback(planned, fitting)) and paid._asdict(),
            **planned.forecast.as_json(),
        }
        for planned in sorted(family, key=lambda planned: planned is not advised)
    ]


def _best_of_each_algorithm(ranked: Sequence[Candidate]) -> list[Candidate]:
    """Return the first candidate of each `parallel` option, since another may win on more ranks.

    Lossy ones are considered only if there are no others.
    """
    pool = [candidate for candidate in ranked if not candidate.adds_loss] or ranked
    # Going backwards, an option's best candidate is the last to be written.
    best = {candidate.config.parallel.name: candidate for candidate in reversed(pool)}
    return list(reversed(best.values()))


def _figure_identity(request: PlanRequest) -> dict[str, Any]:
    """Return all that was typed and bears on the scaling figure."""
    overrides = sorted(word for word in request.overrides if not word.startswith("run_dir="))
    return {"plan": [*overrides, request.machines, request.latency_ms, request.memory]}


def _print_family(name: str, family: Sequence[Planned], console: Console) -> None:
    """Print a table of each setting's predicted time, bytes and memory."""
    on_disk = any(forecast.load.total("disk") for _, forecast in family)
    links = ["peer", "host", "disk"] if on_disk else ["peer", "host"]
    rows = [
        [
            candidate.setting,
            f"{forecast.run_seconds:.3g}",
            f"{forecast.seconds['epoch']:.3g}",
            *(format_bytes(forecast.load.total(link)) for link in links),
            format_bytes(forecast.memory_bytes),
        ]
        for candidate, forecast in family
    ]
    header = ["setting", "run s", "epoch s", "peer an epoch", *links[1:], "memory a rank"]
    console.table(f"\n{name}, predicted", header, rows)


def _print_paybacks(
    family: Sequence[Planned], fitting: Sequence[Planned], console: Console
) -> None:
    """Print what each one-off pass costs, and after how many epochs it has paid."""
    for planned in family:
        paid = payback(planned, fitting)
        if paid is None:
            continue
        seconds, size = planned.forecast.one_off
        by_time, by_bytes = (
            f"after {epochs} epoch(s)" if epochs else "never"
            for epochs in (paid.epochs_by_time, paid.epochs_by_bytes)
        )
        console.say(
            f"{planned.candidate.setting}: its pass takes {seconds:.2g} s and sends "
            f"{format_bytes(size)}. Beside {paid.beside}, it pays in time {by_time}, and in bytes "
            f"{by_bytes}."
        )


def _describe_cluster(cluster: Cluster, device: str) -> str:
    """Return a line that says what a forecast assumes, and which arguments change that."""
    if cluster.machines == 1:
        layout = "sharing this machine and one link"
    else:
        layout = f"on {cluster.machines} machines like this one, each with a link"
    return (
        f"{cluster.ranks} {device} rank(s), {layout} of {format_rate(cluster.bits_per_second)} and "
        f"{1000 * cluster.latency_seconds:g} ms (set link=, --machines and --latency-ms)"
    )


def _print_forecast(forecast: Forecast, console: Console) -> None:
    """Print one job's predicted bytes, memory and time."""
    load, seconds = forecast.load, forecast.seconds
    console.say(f"{_describe_cluster(forecast.cluster, forecast.device)}\nFrom {load.basis}")
    rows = []
    for link, by_purpose in load.bytes.items():
        rows += [[link, purpose, format_bytes(size)] for purpose, size in by_purpose.items()]
        rows.append([link, "in all", format_bytes(load.total(link))])
    console.table("Predicted bytes an epoch", ["link", "purpose", "bytes"], rows, text_columns=2)
    memory = {**load.memory, "in all": forecast.memory_bytes}
    rows = [[name, format_bytes(size)] for name, size in memory.items() if size]
    console.table("Predicted memory a rank, beyond Python and torch", [], rows)
    console.say(
        f"Predicted epoch: {seconds['epoch']:.3g} s, from {seconds['compute']:.3g} s of work "
        f"and {seconds['network']:.3g} s on the link\nPredicted run, with set-up and evaluation: "
        f"{forecast.run_seconds:.3g} s, and {format_bytes(forecast.run_bytes)} between ranks"
    )
    if load.one_off:
        console.say(
            f"Storing the sums takes {forecast.one_off.seconds:.3g} s and "
            f"{format_bytes(forecast.one_off.peer_bytes)}, once. The epoch above has its share."
        )
    if load.total("disk"):
        console.say(
            f"The features do not fit in disk.budget, and reading them takes {seconds['disk']:.3g} "
            "s an epoch. --compare weighs the settings that shrink them, or that spread them over "
            "--machines."
        )
