"""The AWS account and region that a command works in, and AWS's errors in plain words."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from daskops.ec2.credential_process import limited_session
from daskops.model.errors import DaskopsError, InputError

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client

T = TypeVar("T")

CONFIG = Config(
    retries={"mode": "standard", "max_attempts": 6}, connect_timeout=10, user_agent_extra="daskops"
)
FIRST_CALL = CONFIG.merge(Config(retries={"mode": "standard", "max_attempts": 1}))
# For what a command can do without.
OPTIONAL = CONFIG.merge(
    Config(retries={"mode": "standard", "max_attempts": 0}, connect_timeout=3, read_timeout=5)
)
BAD_CREDENTIALS = (
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "RequestExpired",
    "SignatureDoesNotMatch",
)
DENIED = ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
PASSING = re.compile(
    r"|5\d\d|(Server\.)?Internal\w+|(Service)?Unavailable|RequestLimitExceeded|Throttl\w+"
)
FULL = ("InsufficientCapacity", "InsufficientInstanceCapacity", "InsufficientVolumeCapacity")
_making_clients = threading.Lock()  # a session is not thread-safe


class AwsError(DaskopsError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def passing(self) -> bool:
        """Whether the same call may work in a moment."""
        return PASSING.fullmatch(self.code) is not None

    @property
    def definite(self) -> bool:
        """Whether the call is known to have had no effect, in this try or in an earlier one."""
        return not self.passing and self.code not in BAD_CREDENTIALS


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn botocore's exceptions into ours. Also serves as a decorator."""
    try:
        yield
    except exceptions.ClientError as error:
        code, message = (str(error.response["Error"].get(key)) for key in ("Code", "Message"))
        advice = f" {renewal()}" if code in BAD_CREDENTIALS else ""
        advice += " `daskops iam-policy` prints what is needed." if code in DENIED else ""
        text = f"AWS refused {error.operation_name}: {code}: {message}{advice}"
        raise AwsError(code, text) from error
    except (
        exceptions.TokenRetrievalError,
        exceptions.SSOError,
        exceptions.CredentialRetrievalError,
    ) as error:
        raise AwsError("ExpiredToken", f"{error}. {renewal()}") from error
    except (exceptions.BotoCoreError, ResponseParserError) as error:
        raise AwsError("", f"Cannot call AWS: {error}") from error
    except RuntimeError as error:  # botocore has no class for credentials that will not refresh
        if "still expired" not in str(error):
            raise
        raise AwsError("ExpiredToken", f"The AWS credentials have expired. {renewal()}") from error


def renewal() -> str:
    """The command that renews the credentials in use."""
    if os.environ.get("AWS_ACCESS_KEY_ID"):
        return (
            "The credentials come from AWS_ACCESS_KEY_ID. Export new ones, or unset the AWS_ "
            "variables and run `aws sso login` or `aws configure`."
        )
    session = botocore.session.Session()
    settings = session.full_config["profiles"].get(session.profile or "default", {})
    flag = f" --profile {session.profile}" if session.profile else ""
    if source := settings.get("source_profile"):
        settings, flag = session.full_config["profiles"].get(source, {}), f" --profile {source}"
    if any(key.startswith("sso_") for key in settings):
        return f"Run `aws sso login{flag}`."
    return f"Run `aws {'login' if 'login_session' in settings else 'configure'}{flag}`."


@contextmanager
def unless(harmless: str) -> Iterator[None]:
    try:
        with plain_errors():
            yield
    except AwsError as error:
        if error.code != harmless:
            raise


def once_visible(call: Callable[[], T], seconds: float = 60, by_tag: bool = False) -> T:
    """Retry a call that names something so new that EC2 may not know of it yet.

    A call that is allowed `by_tag` is denied until EC2 knows of the tags.
    """
    started = time.monotonic()
    while True:
        try:
            with plain_errors():
                return call()
        except AwsError as error:
            new_profile = error.code == "InvalidParameterValue" and "IAM Instance Profile" in str(
                error
            )
            waited = time.monotonic() - started
            untagged = by_tag and error.code in DENIED and waited < 5
            if (
                not (error.code.endswith(".NotFound") or new_profile or untagged)
                or waited > seconds
            ):
                raise
            time.sleep(1)


@dataclass(frozen=True)
class Account:
    ec2: "EC2Client"
    region: str
    number: str
    caller: str  # the default owner
    partition: str
    session: boto3.Session

    def client(self, service: Any, config: Config = CONFIG, region: str | None = None) -> Any:
        with _making_clients:
            return self.session.client(service, region or self.region, config=config)

    def in_region(self, region: str) -> "Account":
        return replace(self, ec2=guarded(self.client("ec2", FIRST_CALL, region)), region=region)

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
    region = region or os.environ.get("AWS_REGION") or None
    session = boto3.Session(region_name=region, botocore_session=limited_session())
    region = session.region_name or fallback_region
    if not region:
        raise InputError(
            "No AWS region is set. Pass --region us-east-1, put `region:` in cluster.yaml, "
            "or run `aws configure`."
        )
    if session.get_credentials() is None:
        raise InputError("No AWS credentials were found. Run `aws configure`, or set AWS_PROFILE.")
    identity = session.client("sts", region, config=FIRST_CALL).get_caller_identity()
    ec2 = guarded(session.client("ec2", region, config=CONFIG))
    arn = identity["Arn"]
    return Account(ec2, region, identity["Account"], owner_of(arn), arn.split(":")[1], session)


def guarded(ec2: "EC2Client") -> "EC2Client":
    for action in ("RunInstances", "StartInstances"):
        ec2.meta.events.register(f"needs-retry.ec2.{action}", _not_for_capacity)
    ec2.meta.events.register("before-parameter-build.ec2", _never_everything)
    return ec2


def _not_for_capacity(response: Any = None, **_: object) -> None:
    """EC2 reports a full zone as a server error, on which botocore would spend its retries."""
    if response and response[1].get("Error", {}).get("Code") in FULL:
        response[0].status_code = 400


def _never_everything(params: dict[str, Any], **_: object) -> None:
    """To EC2, an empty list or a wildcard means every resource. Only image names are patterns."""
    lists = {name: value for name, value in params.items() if name.endswith(("Ids", "Names"))}
    lists |= {each["Name"]: each["Values"] for each in params.get("Filters", [])}
    for name, values in lists.items():
        wild = name != "name" and any(not each or {"*", "?"} & set(each) for each in values)
        if wild or not values:
            raise DaskopsError(f"daskops will not ask EC2 for {name} = {values}: it is too wide.")


def owner_of(arn: str) -> str:
    """The IAM user, the SSO user, or the role without its session name."""
    kind, *names = arn.split(":", 5)[5].split("/")
    if kind == "assumed-role" and not names[0].startswith("AWSReservedSSO_"):
        return names[0]
    return names[-1] if names else kind
