"""A job of kind `cost` has this one stage."""

from tokmend import filenames
from tokmend.billing.bills import bill
from tokmend.report import Outcome
from tokmend.stage import Workspace


def count(workspace: Workspace) -> None:
    bills = bill(workspace.request, workspace.locate, workspace.progress)
    Outcome(bills=bills).write(workspace.out / filenames.OUTCOME)
