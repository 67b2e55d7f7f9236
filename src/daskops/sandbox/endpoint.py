"""What the daemon answers: AWS's APIs, the caller's address, and orders for faults."""

import re
import socket

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response

from daskops.model.errors import InputError
from daskops.sandbox import control, faults, firewall, network
from daskops.sandbox.calls import Call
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
        call = Call.read(request, account)
        if "daskops" in request.user_agent.string.split():
            with control.CALLS.open("a") as calls:
                print(account, f"{call.service}:{call.action}", file=calls)
        return call.early_reply() or _act(request, call)


def _act(request: Request, call: Call) -> Response:
    reply = Response.from_app(_moto, request.environ, buffered=True)
    if reply.status_code == 400 and b"<Code>InsufficientInstanceCapacity<" in reply.data:
        reply.status_code = 500  # as on EC2, where clients take it for a fault worth retrying
    if reply.status_code == 200 and call.action in firewall.CHANGED_BY:
        firewall.update(call.account)
    if reply.status_code == 200 and call.action == "RunInstances":
        call.note_launch()
        if faults.by_account[call.account].spend("lost_replies"):
            request.environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
    return reply


def _order(request: Request, account: str) -> Response:
    order = request.get_json()
    try:
        getattr(Orders(account), order["kind"])(**order["settings"])
    except InputError as error:
        return Response(str(error), 400)
    return Response()
