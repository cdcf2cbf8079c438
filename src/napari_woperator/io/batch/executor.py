"""Scheduling the tasks of a batch on thread pools or a dask cluster."""

import copy
import math
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial

from ...compute import Cancelled, Operator
from ...compute.runtime import get_thread_count
from .outcome import BatchContext, PredictFunction, TaskResult
from .planner import Task
from .worker import predict_locally, process_task

_MAX_CONCURRENT_TASK_COUNT = 8
_STOP_TIMEOUT_SECONDS = 0.5
_THREAD_NAME_PREFIX = "woperator-batch"

TaskFuture = Future[TaskResult | None]


class TaskExecutor:
    """Runs in-memory tasks concurrently, so that I/O overlaps with computation, and streamed tasks one at a time.

    Parameters
    ----------
    operator : Operator
    context : BatchContext
    task_count : int
        The number of tasks in the batch, at least 1.
    exit_stack : ExitStack
        Takes ownership of the connection to the cluster, if `context.options.scheduler` is set.
    """

    def __init__(self, operator: Operator, context: BatchContext, task_count: int, exit_stack: ExitStack) -> None:
        options = context.options
        self._operator = operator
        self._context = context
        self._task_count = task_count
        self._progress_by_task: dict[Task, float] = {}
        self._stop_event = threading.Event()
        self._local_futures: list[TaskFuture] = []

        thread_count = get_thread_count(options.threads)
        pool_size = thread_count
        if options.threads is None:
            pool_size += 1  # keeps all cores busy while one task waits for the disk
        pool_size = min(pool_size, task_count, _MAX_CONCURRENT_TASK_COUNT)
        self._in_memory_pool = ThreadPoolExecutor(pool_size, _THREAD_NAME_PREFIX)
        self._streaming_pool = ThreadPoolExecutor(1, _THREAD_NAME_PREFIX)
        self._predict_in_memory = partial(predict_locally, math.ceil(thread_count / pool_size))
        self._predict_streamed: PredictFunction = partial(predict_locally, thread_count)

        self._cluster_executor = None
        if options.scheduler:
            from .cluster import connect_to_scheduler, predict_on_cluster  # distributed takes a second to import

            client = exit_stack.enter_context(connect_to_scheduler(options.scheduler))
            self._cluster_executor = client.get_executor(pure=False)
            exit_stack.callback(self._cluster_executor.shutdown, wait=False)
            self._predict_streamed = partial(predict_on_cluster, client)
            # A task result is sent once to each worker and, unlike scattered data, survives the loss of a worker.
            self._operator_future = client.submit(copy.copy, operator, pure=False)
            self._context_future = client.submit(copy.copy, context, pure=False)

    @property
    def progress(self) -> float:
        """The completed fraction of the batch."""
        fractions = list(self._progress_by_task.values())  # a snapshot, since worker threads add keys
        return sum(fractions) / self._task_count

    def submit_in_memory(self, task: Task) -> TaskFuture:
        """Start `task`. The result is None if the image is too large, in which case call `submit_streamed`."""
        if self._cluster_executor is None:
            return self._submit_locally(self._in_memory_pool, task, self._predict_in_memory, streaming=False)
        predict = partial(predict_locally, 1)
        return self._cluster_executor.submit(
            process_task, self._operator_future, self._context_future, task, predict, streaming=False
        )

    def submit_streamed(self, task: Task) -> TaskFuture:
        """Queue `task` to be processed tile by tile, with all threads or on the cluster."""
        return self._submit_locally(self._streaming_pool, task, self._predict_streamed, streaming=True)

    def mark_finished(self, task: Task) -> None:
        """Count `task` as complete in `progress`."""
        self._progress_by_task[task] = 1

    def stop(self) -> None:
        """Cancel all local tasks, and wait briefly for the running ones.

        A tile cannot be interrupted. If one outlasts the timeout, its thread discards it and cleans up later.
        """
        self._stop_event.set()
        for pool in (self._in_memory_pool, self._streaming_pool):
            pool.shutdown(wait=False, cancel_futures=True)
        wait([future for future in self._local_futures if future.running()], timeout=_STOP_TIMEOUT_SECONDS)

    def _submit_locally(
        self, pool: ThreadPoolExecutor, task: Task, predict: PredictFunction, streaming: bool
    ) -> TaskFuture:
        def update_progress(fraction: float) -> None:
            if self._stop_event.is_set():
                raise Cancelled
            self._progress_by_task[task] = fraction

        future = pool.submit(process_task, self._operator, self._context, task, predict, streaming, update_progress)
        self._local_futures.append(future)
        return future
