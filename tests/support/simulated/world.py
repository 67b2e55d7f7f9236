"""One account, and the laptops that run commands on it."""

import contextlib
import functools
import io
import json
import os
import random
from dataclasses import dataclass
from types import SimpleNamespace

import boto3
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ConnectionClosedError
from moto.core.model_instances import reset_model_data
from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami
from moto.moto_api._internal import mock_random
from werkzeug.test import EnvironBuilder, run_wsgi_app

from daskops.cli.main import cli
from daskops.cli.session import Session
from daskops.ec2 import account, prices
from daskops.model.errors import DaskopsError
from daskops.sandbox import calls, control, endpoint, faults, filters, hooks, images, machine
from daskops.sandbox.orders import Orders
from daskops.state.store import Store
from support.simulated import nodes
from support.simulated.clock import Clock, Later

ACCOUNT = "222222222222"
SESSION = boto3.Session(ACCOUNT, "sandbox", region_name=control.REGION)
CATALOGUE = {}  # of types, which is the same in every world


class Killed(BaseException):
    """As SIGKILL: every later step of the command raises it again."""


@dataclass
class Result:
    code: int | None  # None if it was killed
    report: dict
    said: str

    def column(self, key):
        return [row[key] for row in self.report["nodes"]]


class World:
    def __init__(self, patch, folder, seed=0):
        self.random, self.folder, self.clock = random.Random(seed), folder, Clock(patch)
        self.steps, self.calls, self.at_step, self._dead = [], [], {}, False
        self._patch, self._kill_at, self.logins = patch, None, []
        folder.mkdir(parents=True, exist_ok=True)
        for each in (random, mock_random):
            each.seed(seed)
        self._new_account()
        nodes.install(patch, self._step, self.logins)
        for method in ("write", "delete"):
            patch(Store, method, self._as_step(getattr(Store, method)))

    def run(self, *arguments, laptop="first", kill_at=None):
        """A command, with --yes where it has that. `kill_at` is a step's name or number."""
        home = self.folder / laptop
        home.mkdir(exist_ok=True)
        outer, before = self.steps, os.environ["DASKOPS_HOME"]
        os.environ["DASKOPS_HOME"] = str(home)
        self.steps, self._kill_at = [], kill_at
        session, out, err = Session(as_json=True), io.StringIO(), io.StringIO()
        session.yes = True
        argv = [*map(str, arguments), "--json", "--file", str(self.folder / "cluster.yaml")]
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                code = cli.main(argv, standalone_mode=False, obj=session) or 0
            except DaskopsError as error:
                session.fail(str(error))
                code = error.exit_code
            except Killed:
                code = None
        os.environ["DASKOPS_HOME"] = before
        self.last_steps, self.steps, self._dead, self._kill_at = self.steps, outer, False, None
        return Result(code, json.loads(out.getvalue() or "{}"), err.getvalue())

    def spec(self, **keys):
        base = {
            "name": "lab",
            "network": {"allow_from": ["203.0.113.7"]},
            "head": {"jupyter": False},
        }
        (self.folder / "cluster.yaml").write_text(json.dumps(base | keys))

    @property
    def faults(self):
        return Orders(ACCOUNT)

    def calm(self):
        """End the faults, and let everything that is under way finish."""
        self.faults.clear()
        for _ in range(5):
            self.clock.advance(10)

    def instances(self, name="lab", owner="moto"):
        """Those that exist, whether or not EC2 lists them."""
        return [
            each
            for each in self.backend.all_instances()
            if each.state not in ("shutting-down", "terminated")
            if [self.tags(each.id).get(f"daskops:{k}") for k in ("cluster", "owner")]
            == [name, owner]
        ]

    def having(self, role):
        return [each for each in self.instances() if self.tags(each.id)["daskops:role"] == role]

    def given(self, instance_id):
        """The variables of the last playbook that ran on it."""
        return machine.machines[instance_id].container.given

    def tags(self, resource_id):
        return self.backend.tags.get(resource_id, {})

    def everything(self):
        """Each resource's state, by id."""
        backend = self.backend
        groups = [group for vpc in backend.groups.values() for group in vpc.values()]
        return {
            **{i.id: i.state for i in backend.all_instances() if i.state != "terminated"},
            **{name: volume.status for name, volume in backend.volumes.items()},
            **{key.id: key.key_name for key in backend.describe_key_pairs([])},
            **{group.id: len(group.ingress_rules) for group in groups},
            **{name: image.state for name, image in backend.amis.items()},
            **dict.fromkeys(backend.snapshots, "kept"),
        }

    def _new_account(self):
        patch, clock = self._patch, self.clock
        hooks.install(patch)
        for each in (machine.machines, machine._freed, hooks.launches, faults.by_account):
            each.clear()
        calls._by_token.clear()
        ec2_backends.pop(ACCOUNT, None)
        reset_model_data()
        patch(control, "CALLS", self.folder / "calls.log")
        patch(endpoint, "_act", _remembering(endpoint._act))
        patch(filters, "lift", lambda *arguments: None)
        patch(machine, "Container", nodes.Container)
        patch(machine, "_after", clock.after)
        patch(machine, "ThreadPoolExecutor", lambda **_: Later(clock, self.random.random))
        patch(machine.Machine, "_watch", lambda *arguments: None)
        self.backend = ec2_backends[ACCOUNT][control.REGION]
        stock = images.DEFAULT.describe()
        self.backend.amis[stock["ami_id"]] = Ami(self.backend, **stock)
        SESSION.events.register("before-send", _send, unique_id="simulated")
        patch(_send, "world", self)
        self.ec2 = SESSION.client("ec2")
        self._account = account.Account(
            account.guarded(SESSION.client("ec2", config=account.CONFIG)),
            *(control.REGION, ACCOUNT, "moto", "aws", SESSION),
        )
        patch(account, "connect", lambda *regions: self._account)
        patch(prices.Prices, "_fetch", lambda *arguments: None)
        patch(account.Account, "client", _client)

    def _as_step(self, method):
        def watched(folder, *arguments):
            self._step(f"before {method.__name__} {arguments[:1]}")
            method(folder, *arguments)

        return watched

    def _step(self, name):
        self._dead |= self._kill_at in (len(self.steps), name)
        if self._dead:
            raise Killed
        self.steps.append(name)
        self.at_step.pop(name, lambda: None)()

    def answer(self, request):
        body = request.body if isinstance(request.body, bytes) else request.body.encode()
        action = body.partition(b"&")[0].partition(b"=")[2].decode()
        acts = not action.startswith(("Describe", "List", "Get"))
        if self._dead:
            raise Killed
        self.calls.append(action)
        if acts:
            self._step(f"before {action}")
        self.clock.advance(0.05)
        reply = _ask(request, body)
        if acts:
            self._step(f"after {action}")
        if reply is None:
            raise ConnectionClosedError(endpoint_url=request.url)
        return AWSResponse(request.url, reply[0], {}, SimpleNamespace(stream=lambda: [reply[1]]))


def _remembering(act):
    """moto spends most of its time on writing out listings that have not changed."""
    listings = {}

    def remembered(request, call):
        asked = str(call.params)
        if call.action.startswith("DescribeInstanceType"):
            kept = CATALOGUE
        elif call.action == "DescribeInstances":
            hides = faults.by_account[ACCOUNT].hides
            every = machine.machines.items()
            seen = [(i, m.instance.state, m.instance.public_ip) for i, m in every if not hides(i)]
            kept, asked = listings, f"{asked} {seen}"
        else:
            return act(request, call)
        if asked not in kept:
            kept[asked] = act(request, call)
        return kept[asked]

    return remembered


def _ask(request, body):
    """The sandbox's status and reply, or None if it hung up."""
    cut = []
    headers = {k: v.decode() if isinstance(v, bytes) else v for k, v in request.headers.items()}
    socket = {"werkzeug.socket": SimpleNamespace(shutdown=cut.append)}
    builder = EnvironBuilder(method="POST", headers=headers, data=body, environ_overrides=socket)
    chunks, status, _ = run_wsgi_app(endpoint.application, builder.get_environ(), buffered=True)
    return None if cut else (int(status.split()[0]), b"".join(chunks))


def _send(request, **_):
    return _send.world.answer(request)


_send.world = None


@functools.cache
def _other_client(service):
    return SESSION.client(service)


def _client(self, service, *arguments):
    return _other_client(service)
