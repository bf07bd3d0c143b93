"""An agent's work through capgate: a Run is a context manager, its methods are ops, and a denial raises."""

from .errors import Cancelled, Denied, Error, Failed, OpError, Pending, RunError, RunnerLost, Timeout
from .results import Artifact, Content, File, Page, Process, Reply, Result
from .run import Run
from .runner import Build, Command

__all__ = [
    "Artifact",
    "Build",
    "Cancelled",
    "Command",
    "Content",
    "Denied",
    "Error",
    "Failed",
    "File",
    "OpError",
    "Page",
    "Pending",
    "Process",
    "Reply",
    "Result",
    "Run",
    "RunError",
    "RunnerLost",
    "Timeout",
]
