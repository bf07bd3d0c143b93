"""What is raised. `reason` is for programs; `message` says what to do instead, and suits a model."""

from typing import Any


class Error(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} ({self.reason})"


class RunError(Error):
    """The run could not start, or did not end as asked."""


class OpError(Error):
    """An op or a transfer was not carried out. The run goes on."""

    def __init__(self, line: dict[str, Any]) -> None:
        super().__init__(line.get("reason", line["status"]), line.get("message", ""))
        self.args = (line,)  # so that it can be pickled
        self.line = line
        self.op_id: str | None = line.get("id")
        self.rule_id: str | None = line.get("ruleId")
        self.approval_id: str | None = line.get("approvalId")


class Denied(OpError):
    """The manifest, a rule or a person refused it, or it was malformed."""


class Failed(OpError):
    """Not refused, and not done. After `outcome_unknown` it may have happened: do not send it again."""


class Timeout(OpError):
    """It was stopped at its time limit."""


class Cancelled(OpError):
    """Someone stopped it, or its run."""


class Pending(OpError):
    """It may have happened, or may still: the gateway is away, or with detach=True it waits for a person.

    The same call with `id=op_id` gets its result, and does not run it again.
    """


class RunnerLost(Pending, RunError):
    """The runner ended with this op under way. Run(resume=ID) finds out what became of it."""


def checked(line: dict[str, Any]) -> dict[str, Any]:
    status = line["status"]
    if status == "ok":
        return line
    if status in ("pending", "awaiting_approval", "queued", "running"):
        raise Pending(line)
    raise {"denied": Denied, "timeout": Timeout, "cancelled": Cancelled}.get(status, Failed)(line)
