"""One request to the API, and what EC2 does with it that moto does not."""

import base64
import io
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode
from xml.sax.saxutils import escape

from werkzeug import Request, Response

from daskops.sandbox import faults

FIRST_PAGE = "sandbox-first-page"
LISTS = {
    "DescribeImages": "imagesSet",
    "DescribeInstances": "reservationSet",
    "DescribeSecurityGroups": "securityGroupInfo",
    "DescribeSnapshots": "snapshotSet",
    "DescribeSubnets": "subnetSet",
    "DescribeVolumes": "volumeSet",
}
MAX_USER_DATA = 16384
MAX_TAGS, MAX_KEY, MAX_VALUE = 50, 128, 256
MAX_FILTER_VALUES, MAX_IDS = 200, 1000

_by_token: dict[tuple[str, str, str], dict[str, str]] = {}


@dataclass
class Call:
    account: str
    region: str
    service: str
    action: str
    params: dict[str, str]

    @classmethod
    def read(cls, request: Request, account: str) -> "Call":
        """This leaves the request for moto to read again."""
        body = request.get_data()
        scope = re.search(
            r"Credential=[^/]*/[^/]*/([^/]*)/([^/]*)", request.headers.get("Authorization", "")
        )
        region, service = scope.groups() if scope else ("", "")
        form = request.mimetype == "application/x-www-form-urlencoded"
        params = dict(parse_qsl(body.decode(), keep_blank_values=True)) if form else {}
        action = params.get("Action") or request.headers.get("X-Amz-Target", "").rpartition(".")[2]
        if params.get("NextToken") == FIRST_PAGE:
            body = urlencode({k: v for k, v in params.items() if k != "NextToken"}).encode()
        request.environ |= {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        return cls(account, region, service, action, params)

    def early_reply(self) -> Response | None:
        """What EC2 answers without acting."""
        trouble = faults.by_account[self.account]
        if self.service in ("ec2", "sts", "iam") and trouble.has_expired():
            code = "RequestExpired" if self.service == "ec2" else "ExpiredToken"
            return self._error(code, "The security token included in the request is expired")
        if self.service != "ec2":
            return None
        if trouble.spend("throttled"):
            return self._error("RequestLimitExceeded", "Request limit exceeded.", 503)
        if refusal := self._past_a_limit() or self._misuses_a_token():
            return self._error(*refusal)
        paged = {"MaxResults", "Filter.1.Name"} <= self.params.keys()
        if paged and self.action in LISTS and "NextToken" not in self.params:
            # EC2 filters each page after it has cut it, so any page can be empty.
            page = f"<{LISTS[self.action]}/><nextToken>{FIRST_PAGE}</nextToken>"
            return self._xml(f"<{self.action}Response>{page}</{self.action}Response>")
        return None

    def note_launch(self) -> None:
        if token := self.params.get("ClientToken"):
            _by_token[self.account, self.region, token] = self.params

    def _misuses_a_token(self) -> tuple[str, str] | None:
        before = _by_token.get((self.account, self.region, self.params.get("ClientToken", "")))
        if before in (None, self.params):
            return None
        return "IdempotentParameterMismatch", "The token was used with other parameters."

    def _past_a_limit(self) -> tuple[str, str] | None:
        def values(pattern: str) -> list[str]:
            return [value for name, value in self.params.items() if re.fullmatch(pattern, name)]

        keys = values(r"(.*\.)?Tag\.\d+\.Key")
        if len(base64.b64decode(self.params.get("UserData", ""))) > MAX_USER_DATA:
            return "InvalidParameterValue", f"User data is limited to {MAX_USER_DATA} bytes"
        if values(rf"(.*\.)?Tag\.{MAX_TAGS + 1}\.Key"):
            return "TagLimitExceeded", f"A resource can have {MAX_TAGS} tags."
        if any(len(key) > MAX_KEY or key.lower().startswith("aws:") for key in keys):
            return "InvalidParameterValue", "A tag's key is too long, or starts with aws:"
        if any(len(value) > MAX_VALUE for value in values(r"(.*\.)?Tag\.\d+\.Value")):
            return "InvalidParameterValue", f"A tag's value is limited to {MAX_VALUE} characters"
        if len(values(r"Filter\.\d+\.Value\.\d+")) > MAX_FILTER_VALUES:
            return "FilterLimitExceeded", f"A call can have {MAX_FILTER_VALUES} filter values."
        if f"InstanceId.{MAX_IDS + 1}" in self.params:
            return "InvalidParameterValue", f"A call can name {MAX_IDS} instances."
        return None

    def _error(self, code: str, message: str, status: int = 400) -> Response:
        error = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
        if self.service == "ec2":
            return self._xml(f"<Response><Errors>{error}</Errors></Response>", status)
        return self._xml(f"<ErrorResponse>{error}</ErrorResponse>", status)

    def _xml(self, text: str, status: int = 200) -> Response:
        return Response(text, status, mimetype="text/xml")
