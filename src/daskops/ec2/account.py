"""The AWS account and region that a command works in, and AWS's errors in plain words."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import boto3
from botocore import exceptions
from botocore.config import Config

from daskops.model.errors import DaskopsError, InputError

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client

T = TypeVar("T")

CONFIG = Config(retries={"mode": "standard", "max_attempts": 6}, connect_timeout=10)
FIRST_CALL = Config(retries={"mode": "standard", "max_attempts": 1}, connect_timeout=10)
BAD_CREDENTIALS = (
    "AuthFailure",
    "ExpiredToken",
    "InvalidClientTokenId",
    "RequestExpired",
    "SignatureDoesNotMatch",
)
RENEW = "Run `aws sso login` or `aws configure`, or set AWS_PROFILE."


class AwsError(DaskopsError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def definite(self) -> bool:
        """Whether the call is known to have had no effect."""
        return self.code not in ("", "InternalError", "InternalFailure", "Unavailable")


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn botocore's exceptions into ours. Also serves as a decorator."""
    try:
        yield
    except exceptions.ClientError as error:
        code, message = (str(error.response["Error"].get(key)) for key in ("Code", "Message"))
        advice = f" {RENEW}" if code in BAD_CREDENTIALS else ""
        text = f"AWS refused {error.operation_name}: {code}: {message}{advice}"
        raise AwsError(code, text) from error
    except (exceptions.TokenRetrievalError, exceptions.SSOError) as error:
        raise AwsError("ExpiredToken", f"{error}. {RENEW}") from error
    except exceptions.BotoCoreError as error:
        raise AwsError("", f"Cannot call AWS: {error}") from error


def once_visible(call: Callable[[], T], seconds: float = 60) -> T:
    """Retry a call that names something so new that EC2 may not know of it yet."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            with plain_errors():
                return call()
        except AwsError as error:
            if not error.code.endswith(".NotFound") or time.monotonic() > deadline:
                raise
            time.sleep(1)


@dataclass(frozen=True)
class Account:
    ec2: "EC2Client"
    region: str
    number: str
    caller: str  # the default owner

    @property
    def service(self) -> str:
        """Tells AWS from a stand-in for it, and is the same in every region."""
        return self.ec2.meta.endpoint_url.replace(self.region, "REGION")

    def __str__(self) -> str:
        return f"account {self.number}, region {self.region}"


def connect(region: str | None, fallback_region: str | None = None) -> Account:
    """Sign in. Every failure here comes before anything is created, so it is an InputError."""
    try:
        with plain_errors():
            return _connect(region, fallback_region)
    except AwsError as error:
        raise InputError(str(error)) from error


def _connect(region: str | None, fallback_region: str | None) -> Account:

    # The AWS command line reads AWS_REGION, and botocore does not.
    session = boto3.Session(region_name=region or os.environ.get("AWS_REGION") or None)
    region = session.region_name or fallback_region
    if not region:
        raise InputError(
            "No AWS region is set. Pass --region us-east-1, put `region:` in cluster.yaml, "
            "or run `aws configure`."
        )
    if session.get_credentials() is None:
        raise InputError(f"No AWS credentials were found. {RENEW}")
    identity = session.client("sts", region, config=FIRST_CALL).get_caller_identity()
    ec2 = session.client("ec2", region, config=CONFIG)
    ec2.meta.events.register("needs-retry.ec2.RunInstances", _not_for_capacity)
    return Account(ec2, region, identity["Account"], owner_of(identity["Arn"]))


def _not_for_capacity(response: Any = None, **_: object) -> Any:
    """EC2 reports a full zone as a server error, which botocore would wait on and try again."""
    code = response[1].get("Error", {}).get("Code") if response else None
    return False if code == "InsufficientInstanceCapacity" else None


def owner_of(arn: str) -> str:
    """The IAM user, the SSO user, or the role without its session name."""
    kind, *names = arn.split(":", 5)[5].split("/")
    if kind == "assumed-role" and not names[0].startswith("AWSReservedSSO_"):
        return names[0]
    return names[-1] if names else kind
