"""QuietGNN's default sweeper. Every Hydra application imports this file, so it imports little."""

from typing import Any

from hydra._internal.core_plugins import basic_sweeper


class QuietGNNSweeper(basic_sweeper.BasicSweeper):
    """Launches the jobs that the command has checked, and goes on when one of them fails."""

    def setup(self, *, task_function: Any, **others: Any) -> None:
        super().setup(task_function=task_function, **others)
        self._task = task_function

    def sweep(self, arguments: list[str]) -> None:
        assert self.launcher is not None
        returns: list[Any] = []
        for batch in self.split_overrides_to_chunks(self._task.overrides(), self.max_batch_size):
            returns += self.launcher.launch(batch, initial_job_idx=len(returns))
        self._task.report(returns)
