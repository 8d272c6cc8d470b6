"""The `quietgnn` command. It imports nothing heavy until a command needs it."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from quietgnn.errors import QuietGNNError
from quietgnn.version import __version__

if TYPE_CHECKING:
    from quietgnn.config.jobs import Job

_EXAMPLES = """examples:
  quietgnn train ranks=2 dataset=hgb_dblp cache=miss_penalty cache.budget=64MB
  quietgnn train -m cache=none,miss_penalty seed=0,1,2
  quietgnn train dataset=cora --cfg job      # every key, with its value
  quietgnn train dataset=csv dataset.path=my_graph run_dir=runs/mine
  quietgnn predict runs/mine dataset.path=my_graph_today
  quietgnn train dataset=csv dataset.path=ratings task=link_prediction run_dir=runs/links
  quietgnn predict runs/links --top 10
  quietgnn plan --compare dataset=pubmed ranks=4 link=1gbit
  quietgnn reproduce coded run_dir=runs/papers"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if "TORCHELASTIC_RUN_ID" in os.environ:
        from quietgnn.job.signals import end_with_parent

        end_with_parent(os.getppid())
    try:
        if words[:1] == ["train"]:  # Hydra's parser reads its arguments.
            return _train(words[1:])
        arguments = _parse(words)
        if arguments.cfg:
            return _print_configs(arguments)
        return int(arguments.run(arguments) or 0)
    except (QuietGNNError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as error:
        if os.getenv("RANK", "0") == "0":
            print("Interrupted.", file=sys.stderr)
        return getattr(error, "status", 130)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="quietgnn",
        description="Train graph neural networks on many processes, and count the bytes they move.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Callable[..., int | None], *positionals: str) -> argparse.ArgumentParser:
        """Add the command that `run` implements. Its docstring is the command's line of help."""
        name = run.__name__.removeprefix("_")
        subparser = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        subparser.set_defaults(run=run, cfg=None, multirun=False)
        for positional in positionals:
            subparser.add_argument(positional.lower(), metavar=positional)
        if run is not _report:
            subparser.add_argument(
                "overrides", nargs="*", metavar="key=value", help="config overrides"
            )
        return subparser

    command(_train)
    prepare, predict = command(_prepare), command(_predict, "RUN_DIR")
    reproduce, report = command(_reproduce, "NAME"), command(_report, "DIR")
    prepare.add_argument("-m", "--multirun", action="store_true", help="sweep over key=a,b,c")
    prepare.add_argument("-c", "--cfg", choices=["job"], help="print the config, and do not run")
    prepare.add_argument("--machines", type=int, help="write a work_dir for each of N machines")
    prepare.add_argument("--output", type=Path, help="the folder for the machines' work_dirs")
    plan = command(_plan)
    plan.add_argument("--compare", action="store_true", help="rank many settings, and draw scaling")
    plan.add_argument("--json", action="store_true", help="print one line of JSON")
    plan.add_argument(
        "--machines", type=int, default=1, help="how many machines the ranks are spread over"
    )
    plan.add_argument(
        "--latency-ms", type=float, default=0.1, help="the link's latency; link= gives its rate"
    )
    plan.add_argument("--memory", help="a rank's memory, as in 16GB")
    plan.add_argument("--no-scaling", dest="scaling", action="store_false", help="skip the figure")
    plan.add_argument(
        "--no-trial", dest="trial", action="store_false", help="train and advise nothing lossy"
    )
    for subparser in (prepare, predict, plan, reproduce):
        subparser.add_argument("--config-dir", type=Path, help="a folder of further config options")
    predict.add_argument("--output", type=Path, help="the folder to write to")
    predict.add_argument(
        "--representations", action="store_true", help="also write the hidden values"
    )
    predict.add_argument("--node-type", help="also write the hidden values of this node type")
    predict.add_argument("--top", type=int, metavar="K", help="recommend K links for each source")
    predict.add_argument("--sources", type=Path, metavar="FILE", help="with --top, for these alone")
    predict.add_argument("--pairs", type=Path, metavar="FILE", help="predict for these edges")
    predict.add_argument("--parquet", action="store_true", help="write folders of Parquet parts")
    reproduce.add_argument("--dry-run", action="store_true", help="list the jobs and their needs")
    reproduce.epilog = (
        "NAME is mecache, rapidgnn, cagnet, coded, frontier, all, or an artifact such as "
        "mecache_fig10. scale=paper has the papers' sizes. datasets=[...] and ranks=[...] run a "
        "part. With --config-dir DIR, a line such as `Mine: cache=mine` in DIR/arms/NAME.yaml adds "
        "an arm."
    )
    report.add_argument("--output", type=Path, help="the folder to write to; by default DIR")
    report.add_argument("--x", metavar="KEY", help="a config key to draw against, as in train.lr")
    report.add_argument(
        "--y",
        metavar="METRIC",
        action="append",
        help="what to draw, as in test_accuracy, bytes or seconds",
    )
    report.epilog = "DIR is a folder of runs, or wandb://ENTITY/PROJECT."
    if argv and argv[0] in commands.choices:
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)


def _jobs(arguments: argparse.Namespace) -> list["Job"]:
    from quietgnn.config.compose import compose_jobs

    return compose_jobs(arguments.overrides, arguments.multirun, arguments.config_dir)


def _print_configs(arguments: argparse.Namespace) -> int:
    from quietgnn.config.compose import to_yaml

    print(to_yaml(_jobs(arguments)), end="")
    return 0


def _train(words: list[str]) -> int:
    """train a model, or a sweep of them"""
    from quietgnn.launch.application import train

    return train(words)


def _prepare(arguments: argparse.Namespace) -> None:
    """show how the data is read, make all that training would make once, and check it"""
    from quietgnn.job.prepare import prepare

    prepare(_jobs(arguments), arguments.machines, arguments.output)


def _predict(arguments: argparse.Namespace) -> int:
    """write a run's predictions, for its own graph or for a later copy"""
    from quietgnn.config.location import ConfigLocation
    from quietgnn.job.predict import Question
    from quietgnn.launch.predict import predict_command

    ConfigLocation(arguments.config_dir).make_importable()
    if arguments.parquet:
        arguments.overrides.append("train.output_format=parquet")
    names = "overrides", "output", "representations", "node_type", "top", "sources", "pairs"
    question = Question(**{name: getattr(arguments, name) for name in names})
    return predict_command(Path(arguments.run_dir).expanduser(), question)


def _reproduce(arguments: argparse.Namespace) -> int:
    """run the sweeps behind a paper's figures and tables, and write a report"""
    from quietgnn.reproduce.command import reproduce

    return reproduce(arguments.name, arguments.overrides, arguments.dry_run, arguments.config_dir)


def _report(arguments: argparse.Namespace) -> None:
    """draw figures, tables and report.html from W&B logs"""
    from quietgnn.reports.report import write_report
    from quietgnn.tracking.console import Console

    write_report(arguments.dir, arguments.output, Console(), arguments.x, arguments.y or ())


def _plan(arguments: argparse.Namespace) -> None:
    """predict bytes, memory and epoch time without training, or compare settings"""
    from quietgnn.planner.command import PlanRequest, plan

    values = {field.name: getattr(arguments, field.name) for field in fields(PlanRequest)}
    plan(PlanRequest(**values))
