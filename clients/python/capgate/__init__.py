"""An agent's work through capgate: a Run is a context manager, its methods are ops, and a denial raises."""

from .errors import Cancelled, Denied, Error, Failed, OpError, Pending, RunError, RunnerLost, Timeout
from .results import (
    Artifact,
    CodeError,
    Content,
    Execution,
    File,
    Image,
    Output,
    Page,
    Process,
    Reply,
    Result,
)
from .run import Run
from .runner import Build, Command
from .sessions import BackgroundProcess, Session

__all__ = [
    "Artifact",
    "BackgroundProcess",
    "Build",
    "Cancelled",
    "CodeError",
    "Command",
    "Content",
    "Denied",
    "Error",
    "Execution",
    "Failed",
    "File",
    "Image",
    "OpError",
    "Output",
    "Page",
    "Pending",
    "Process",
    "Reply",
    "Result",
    "Run",
    "RunError",
    "RunnerLost",
    "Session",
    "Timeout",
]
