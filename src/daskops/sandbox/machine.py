"""An instance's life: moto's record of it, kept in step with its container."""

import base64
import json
import logging
import math
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from moto.ec2.models.instance_types import INSTANCE_TYPES
from moto.ec2.models.instances import Instance, InstanceState, StateReason

from daskops.sandbox import disks, filters
from daskops.sandbox.containers import Container

log = logging.getLogger(__name__)

# moto is not thread-safe. Requests and container events take turns.
MOTO_LOCK = threading.RLock()

CODES = {
    "pending": 0,
    "running": 16,
    "shutting-down": 32,
    "terminated": 48,
    "stopping": 64,
    "stopped": 80,
}


@dataclass(frozen=True)
class Fate:
    """What goes wrong with a new instance."""

    silence: float = 0  # how long sshd stays out of reach after the first boot
    stillborn: float = 0  # how long it is pending before EC2 terminates it
    megabytes: float = 0  # of room under /opt
    cuts: float = 0  # of its downloads


class Machine:
    """Each public method answers at once, as EC2 does, and queues the work on the container."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.container = Container(instance.id, str(instance.private_ip))
        self._queue = ThreadPoolExecutor(max_workers=1)
        self._boots = 0
        self._reason: StateReason | None = None  # for the next stop, unless the API asked for it
        self._admitted: list[str] | None = None
        self.fate = Fate()

    def launch(self, public_keys: list[str]) -> None:
        user_data = base64.b64decode(str(self.instance.user_data or ""))
        self._enter("pending")
        disk = "InstanceStorageInfo" in INSTANCE_TYPES.get(self.instance.instance_type, {})
        if self.fate.stillborn:
            self._take_after(
                self.fate.stillborn, "Client.VolumeLimitExceeded", "Volume limit exceeded"
            )
            return
        image_id, room = self.instance.image_id, int(self.fate.megabytes)
        self._later(lambda: self.container.create(image_id, public_keys, user_data, disk, room))
        self._later(self._first_boot)

    def admit(self, rules: list[str]) -> None:
        """Let in only the packets that match one of these."""
        if rules != self._admitted and not self.fate.stillborn:
            self._admitted = rules
            self._later(lambda: self.container.admit(rules))

    def start(self) -> None:
        if self.instance.state == "stopped":
            self._enter("pending")
            self._later(self._boot)

    def stop(self) -> None:
        if self.instance.state == "running":
            self._enter("stopping")
            self._later(self._halt)

    def reboot(self) -> None:
        if self.instance.state == "running":
            self._boots += 1
            self._later(self.container.stop)
            self._later(self._boot)

    def terminate(self) -> None:
        if self.instance.state not in ("shutting-down", "terminated"):
            self._enter("shutting-down")
            self._later(self._remove)

    def assume(self, role: str) -> None:
        """Have the metadata service hand out credentials, which are those of the account."""
        keys = {"AccessKeyId": self.instance.ec2_backend.account_id, "SecretAccessKey": "sandbox"}
        keys |= {"Code": "Success", "Token": role, "Expiration": "2100-01-01T00:00:00Z"}
        folder = "iam/security-credentials/"

        def offer() -> None:
            if service := self.container.metadata_service:
                service.answers |= {folder: role, folder + role: json.dumps(keys)}

        self._later(offer)

    def reclaim(self, seconds: float) -> None:
        """Post a spot instance's notice, and take the instance when it runs out."""
        when = datetime.now(UTC) + timedelta(seconds=seconds)
        notice = {"action": "terminate", "time": f"{when:%Y-%m-%dT%H:%M:%SZ}"}
        assert self.container.metadata_service
        self.container.metadata_service.answers["spot/instance-action"] = json.dumps(notice)
        self._take_after(seconds, "Server.SpotInstanceTermination", "Spot capacity reclaimed")

    def capture(self, ami_id: str, then: Callable[[bool], None]) -> None:
        """Image the disk, and report whether that worked."""
        job = self._queue.submit(self.container.capture, ami_id)
        job.add_done_callback(lambda done: then(done.exception() is None))

    def _take_after(self, seconds: float, code: str, text: str) -> None:
        def take() -> None:
            with MOTO_LOCK:
                self._reason = self.instance.state_reason = _reason(code, text)
                self.terminate()

        _after(seconds, take)

    def _enter(self, state: str) -> None:
        self.instance._state = InstanceState(state, CODES[state])
        if state != "running":
            self.instance.nics[0].stop()  # gives up the public address

    def _later(self, work: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                work()
            except Exception as error:
                log.exception("%s failed", self.instance.id)
                self._reason = _reason("Server.InternalError", str(error))
                self._remove()

        self._queue.submit(attempt)

    def _first_boot(self) -> None:
        if self.fate.silence:
            filters.block_ssh(self.instance.id)
        if self.fate.cuts:
            filters.cut_downloads(self.instance.id, int(self.fate.cuts))
        self._boot()
        if 0 < self.fate.silence < math.inf:
            _after(self.fate.silence, lambda: filters.lift(self.instance.id, "ssh"))

    def _boot(self) -> None:
        nic = self.instance.nics[0]
        with MOTO_LOCK:
            if self.instance.state not in ("pending", "running"):
                return
            if self.instance.state == "pending":
                nic.start()
                if nic.public_ip and (freed := _freed[self.instance.ec2_backend.account_id]):
                    nic.public_ip = freed.pop()
            self._boots += 1
            boot, public_address = self._boots, nic.public_ip
        self.container.start(public_address)
        with MOTO_LOCK:
            if self.instance.state == "pending":
                self._enter("running")
        threading.Thread(target=self._watch, args=(boot,), daemon=True).start()

    def _watch(self, boot: int) -> None:
        """Act on a reboot or power-off that the node itself asked for."""
        wants_reboot = self.container.wait()
        with MOTO_LOCK:
            if boot != self._boots or self.instance.state != "running":
                return
            if wants_reboot:
                self.reboot()
                return
            self._reason = _reason("Client.InstanceInitiatedShutdown", "Powered off from inside")
            if self.instance.instance_initiated_shutdown_behavior == "terminate":
                self.terminate()
            else:
                self.stop()

    def _halt(self) -> None:
        self.container.stop()
        disks.wipe(self.instance.id)
        with MOTO_LOCK:
            if self.instance.state == "stopping":
                self.instance.stop()
                self._give_reason()

    def _remove(self) -> None:
        address = self.container.public_address
        self.container.unplug()
        with MOTO_LOCK:
            _freed[self.instance.ec2_backend.account_id] += [address] if address else []
            if self.instance.state != "terminated":
                self.instance.terminate()
                self._give_reason()
        self.container.remove()

    def _give_reason(self) -> None:
        self.instance.state_reason = self._reason or self.instance.state_reason
        self._reason = None


def _reason(code: str, text: str) -> StateReason:
    return StateReason(f"{code}: {text}", code)


def _after(seconds: float, action: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()


def machines_of(account: str) -> dict[str, Machine]:
    return {
        instance_id: machine
        for instance_id, machine in machines.items()
        if machine.instance.ec2_backend.account_id == account
        and machine.instance.state != "terminated"
    }


machines: dict[str, Machine] = {}
_freed: dict[str, list[str]] = defaultdict(list)  # public addresses, which an account gets again
