"""An instance's life: moto's record of it, kept in step with its container."""

import base64
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from moto.ec2.models.instances import Instance, InstanceState, StateReason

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


class Machine:
    """Each public method answers at once, as EC2 does, and queues the work on the container."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.container = Container(instance.id, str(instance.private_ip))
        self._queue = ThreadPoolExecutor(max_workers=1)
        self._boots = 0

    def launch(self, public_keys: list[str]) -> None:
        user_data = base64.b64decode(str(self.instance.user_data or ""))
        self._enter("pending")
        self._later(lambda: self.container.create(self.instance.image_id, public_keys, user_data))
        self._later(self._boot)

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

    def capture(self, ami_id: str, then: Callable[[bool], None]) -> None:
        """Image the disk, and report whether that worked."""
        job = self._queue.submit(self.container.capture, ami_id)
        job.add_done_callback(lambda done: then(done.exception() is None))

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
                self._remove(StateReason(f"Server.InternalError: {error}", "Server.InternalError"))

        self._queue.submit(attempt)

    def _boot(self) -> None:
        nic = self.instance.nics[0]
        with MOTO_LOCK:
            if self.instance.state not in ("pending", "running"):
                return
            if self.instance.state == "pending":
                nic.start()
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
            elif self.instance.instance_initiated_shutdown_behavior == "terminate":
                self.terminate()
            else:
                self.stop()

    def _halt(self) -> None:
        self.container.stop()
        with MOTO_LOCK:
            if self.instance.state == "stopping":
                self.instance.stop()

    def _remove(self, reason: StateReason | None = None) -> None:
        self.container.unplug()
        with MOTO_LOCK:
            if self.instance.state != "terminated":
                self.instance.terminate()
                self.instance.state_reason = reason or self.instance.state_reason
        self.container.remove()
