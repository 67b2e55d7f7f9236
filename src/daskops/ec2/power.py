"""Starting, stopping, rebooting and terminating instances."""

from collections.abc import Sequence
from typing import Literal

from daskops.ec2.account import DENIED, Account, AwsError, plain_errors

Action = Literal["start", "stop", "reboot", "terminate"]

BATCH = 500
NOT_FOUND = "InvalidInstanceID.NotFound"
WRONG_STATE = "IncorrectInstanceState"
# Each is about one instance, and fails the whole call.
OF_ONE = (
    NOT_FOUND,
    WRONG_STATE,
    "IncorrectState",
    "InstanceLimitExceeded",
    "InsufficientInstanceCapacity",
    "OperationNotPermitted",
    "UnsupportedOperation",
    "VcpuLimitExceeded",
    *DENIED,  # also what a policy that goes by tags makes of an id that EC2 does not know
)


@plain_errors()
def all_or_none(account: Account, action: Action, ids: Sequence[str]) -> None:
    if ids:
        getattr(account.ec2, f"{action}_instances")(InstanceIds=list(ids))


def switch(account: Account, action: Action, ids: Sequence[str]) -> dict[str, AwsError]:
    """Act on all that can be acted on, and return EC2's refusal of each of the others."""
    if len(ids) <= BATCH:
        try:
            all_or_none(account, action, ids)
            return {}
        except AwsError as error:
            if error.code not in OF_ONE:
                raise
            if len(ids) == 1:
                return {ids[0]: error}
    half = len(ids) // 2
    return switch(account, action, ids[:half]) | switch(account, action, ids[half:])
