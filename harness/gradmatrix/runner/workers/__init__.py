"""Starting and supervising the processes that run cells inside a runtime."""

from gradmatrix.runner.workers.supervisor import UsageProblem, Worker, WorkerError
from gradmatrix.worker.protocol import Job

__all__ = ["Job", "UsageProblem", "Worker", "WorkerError"]
