"""`daskops sandbox fault`, as the daemon carries it out."""

import math
from typing import Any

from daskops.model.errors import InputError
from daskops.sandbox import faults, filters
from daskops.sandbox.machine import Machine, machines_of

PENDING_SECONDS = 2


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
        self._faults.fates["silence"] += [seconds] * count

    def dead_sshd(self, instance_id: str | None, count: int, silent: bool) -> None:
        if instance_id:
            filters.block_ssh(self._running(instance_id).instance.id, silent)
        else:
            self.late_boot(math.inf, count)

    def spot_notice(self, instance_id: str, seconds: float) -> None:
        machine = self._running(instance_id)
        if machine.instance.lifecycle != "spot":
            raise InputError(f"{instance_id} is not a spot instance.")
        machine.reclaim(seconds)

    def throttling(self, calls: int) -> None:
        self._faults.calls["throttled"] = calls

    def lost_reply(self, count: int) -> None:
        self._faults.calls["lost_replies"] = count

    def expired_credentials(self, after: int) -> None:
        self._faults.good_calls = after

    def dies_pending(self, count: int) -> None:
        self._faults.fates["stillborn"] += [PENDING_SECONDS] * count

    def full_disk(self, megabytes: int, count: int) -> None:
        self._faults.fates["megabytes"] += [megabytes] * count

    def cut_download(self, times: int, count: int) -> None:
        self._faults.fates["cuts"] += [times] * count

    def freeze(self, instance_id: str) -> None:
        self._running(instance_id).container.freeze()

    def partition(self, instance_id: str) -> None:
        filters.partition(self._running(instance_id).instance.id)

    def clear(self) -> None:
        del faults.by_account[self._account]
        for instance_id, machine in machines_of(self._account).items():
            filters.lift(instance_id, *filters.FAULTS)
            machine.container.thaw()
            if machine.fate.megabytes:
                machine.container.make_room()

    def _running(self, instance_id: str) -> Machine:
        machine = machines_of(self._account).get(instance_id)
        if machine is None or machine.instance.state != "running":
            raise InputError(f"The sandbox has no running instance {instance_id}.")
        return machine
