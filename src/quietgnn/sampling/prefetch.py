"""Preparing items on a background thread, in order and a bounded distance ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def prefetched(
    prepare: Callable[[Item], Result], items: Iterable[Item], depth: int, threads: int = 1
) -> Iterator[Iterator[Result]]:
    """`map(prepare, items)`, up to `depth` results ahead of the consumer. Zero uses no thread.

    An error in `prepare` is raised where its result was due. No thread outlives the context.
    """
    if depth == 0:
        yield map(prepare, items)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="quietgnn-prefetch")
    failures: list[BaseException] = []

    def attempt(item: Item) -> Result:
        # After a failure this rank is out of step, and must start no further collective.
        if failures:
            raise failures[0]
        try:
            return prepare(item)
        except BaseException as error:
            failures.append(error)
            raise

    def results() -> Iterator[Result]:
        submitted = (pool.submit(attempt, item) for item in items)
        pending = deque(islice(submitted, depth))
        while pending:
            pending.extend(islice(submitted, 1))
            yield pending.popleft().result()

    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
