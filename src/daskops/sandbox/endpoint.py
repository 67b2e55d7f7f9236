"""What the daemon answers: AWS's APIs, the caller's address, and orders for faults."""

import io
import re
from urllib.parse import parse_qs

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response

from daskops.model.errors import InputError
from daskops.sandbox import control, network
from daskops.sandbox.machine import MOTO_LOCK
from daskops.sandbox.orders import Orders

_moto = DomainDispatcherApplication(create_backend_app)


@Request.application
def application(request: Request) -> Response:
    if request.path == control.ADDRESS_PATH:
        return Response(f"{network.GATEWAY}\n")
    # An access key of twelve digits stands for the account of that number.
    key = re.search(r"Credential=(\d{12})/", request.headers.get("Authorization", ""))
    if key:
        request.environ["HTTP_X_MOTO_ACCOUNT_ID"] = key[1]
    account = key[1] if key else DEFAULT_ACCOUNT_ID
    with MOTO_LOCK:
        if request.path == control.FAULT_PATH:
            return _order(request, account)
        if "daskops" in request.user_agent.string.split():
            _record(request, account)
        reply = Response.from_app(_moto, request.environ, buffered=True)
    if reply.status_code == 400 and b"<Code>InsufficientInstanceCapacity<" in reply.data:
        reply.status_code = 500  # as on EC2, where clients take it for a fault worth retrying
    return reply


def _record(request: Request, account: str) -> None:
    body = request.get_data()
    request.environ["wsgi.input"] = io.BytesIO(body)  # moto reads it again
    service = request.headers["Authorization"].split("/")[3]
    target = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
    with control.CALLS.open("a") as calls:
        print(account, f"{service}:{target or parse_qs(body.decode())['Action'][0]}", file=calls)


def _order(request: Request, account: str) -> Response:
    order = request.get_json()
    try:
        getattr(Orders(account), order["kind"])(**order["settings"])
    except InputError as error:
        return Response(str(error), 400)
    return Response()
