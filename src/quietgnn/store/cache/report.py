"""What a cache holds, for the log and the summary."""

from typing import Any

from quietgnn.store.cache.costs import predict_bytes
from quietgnn.store.cache.policy import Contents, Problem, RowClass
from quietgnn.tracking.console import Console
from quietgnn.units import format_bytes

_NAMES = {
    RowClass.FEATURES: "R: features, on every rank",
    RowClass.EMBEDDINGS: "E: embeddings, on every rank",
    RowClass.OWNED_EMBEDDINGS: "E: embeddings, on their owner",
    RowClass.OPTIMIZER: "O: optimizer state, on its owner",
}


def report_contents(problem: Problem, contents: Contents, console: Console) -> dict[str, Any]:
    """Print the contents by type and class, and return them for the summary."""
    held = {table: ids for table, ids in contents.items() if len(ids)}
    sizes = {table: int(problem.bytes_by_rank({table: ids}).max()) for table, ids in held.items()}
    used = int(problem.bytes_by_rank(held).max())
    console.table(
        f"Cache: {format_bytes(used)} a rank, of a budget of {format_bytes(problem.budget_bytes)}",
        ["type", "class", "rows", "of type", "size a rank"],
        [
            [
                table.node_type,
                _NAMES[table.row_class],
                f"{len(ids):,}",
                f"{len(ids) / problem.graph.num_nodes[table.node_type]:.1%}",
                format_bytes(sizes[table]),
            ]
            for table, ids in held.items()
        ],
        text_columns=2,
    )
    return {
        "budget_bytes": problem.budget_bytes,
        "used_bytes": used,
        "profiled_epochs": problem.profile.epochs,
        "bytes_per_second": problem.speeds._asdict(),
        "predicted_bytes": predict_bytes(problem, contents),
        "contents": [
            {"type": s.node_type, "class": s.row_class.value, "rows": len(ids), "bytes": sizes[s]}
            for s, ids in held.items()
        ],
    }
