"""`daskops sandbox fault`, as the daemon carries it out."""

import math
from typing import Any

from daskops.model.errors import InputError
from daskops.sandbox import faults, network
from daskops.sandbox.machine import Machine, machines


class Orders:
    """A method for each kind of fault, in one account."""

    def __init__(self, account: str) -> None:
        self._account = account
        self._faults = faults.by_account[account]

    def capacity(self, **shortage: Any) -> None:
        self._faults.shortages.append(faults.Shortage(**shortage))

    def quota(self, vcpus: int, market: str | None) -> None:
        self._faults.quotas |= dict.fromkeys([market] if market else ["on-demand", "spot"], vcpus)

    def listing_lag(self, seconds: float) -> None:
        self._faults.lag = seconds

    def late_boot(self, seconds: float, count: int) -> None:
        self._faults.silences += [seconds] * count

    def dead_sshd(self, instance_id: str | None, count: int, silent: bool) -> None:
        if instance_id:
            network.block_ssh(self._running(instance_id).instance.id, silent)
        else:
            self.late_boot(math.inf, count)

    def spot_notice(self, instance_id: str, seconds: float) -> None:
        machine = self._running(instance_id)
        if machine.instance.lifecycle != "spot":
            raise InputError(f"{instance_id} is not a spot instance.")
        machine.reclaim(seconds)

    def clear(self) -> None:
        del faults.by_account[self._account]
        for instance_id in self._machines():
            network.unblock_ssh(instance_id)

    def _machines(self) -> dict[str, Machine]:
        return {
            instance_id: machine
            for instance_id, machine in machines.items()
            if machine.instance.ec2_backend.account_id == self._account
            and machine.instance.state != "terminated"
        }

    def _running(self, instance_id: str) -> Machine:
        machine = self._machines().get(instance_id)
        if machine is None or machine.instance.state != "running":
            raise InputError(f"The sandbox has no running instance {instance_id}.")
        return machine
