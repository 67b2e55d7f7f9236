"""`daskops.EC2Cluster`."""

import asyncio
import atexit
import contextlib
import logging
import os
import sys
from collections.abc import Callable, Generator
from datetime import datetime
from functools import partial
from typing import Any, Self

from dask.utils import parse_timedelta
from distributed import Client
from distributed.core import Status, rpc
from distributed.deploy.cluster import Cluster
from distributed.exceptions import WorkerStartTimeoutError

from daskops.api import adaptive, arguments, client, worker_options
from daskops.api.handle import Handle
from daskops.model.errors import DaskopsError, InputError
from daskops.model.report import count
from daskops.pipeline import resize, variables
from daskops.spec.load import DEFAULT_FILE, Request
from daskops.ssh.tunnel import Tunnel

logger = logging.getLogger("daskops")

DEFAULT_MAXIMUM = 10  # for `adapt`, where no bound would mean no bound on the bill
PATIENCE = 60
CLOSING_SECONDS = 10


class EC2Cluster(Cluster):
    """A Dask cluster on EC2, with the arguments of dask-cloudprovider's class of this name.

    The constructor returns when every worker computes. Otherwise it destroys what it launched, and
    raises `daskops.ClusterError`. Closing the cluster, or leaving Python, destroys it too, unless
    `shutdown_on_close` is false.

    >>> with EC2Cluster(n_workers=3, instance_type="m7i.xlarge") as cluster:
    ...     client = Client(cluster)
    """

    def __init__(
        self,
        *,
        shutdown_on_close: bool = True,
        timeout: float | str = 900,
        asynchronous: bool = False,
        loop: Any = None,
        quiet: bool = False,
        silence_logs: bool | int = False,
        debug: bool = False,
        _existing: Request | None = None,
        **settings: Any,
    ) -> None:
        request = _existing or Request(
            DEFAULT_FILE, None, arguments.spec_of(settings), "EC2Cluster"
        )
        name = request.validate(request.raw()).name
        self._handle = Handle(
            request, parse_timedelta(timeout), shutdown_on_close, self._tell, debug
        )
        check = partial(worker_options.check, settings.get("worker_class"))
        self._prepare = None if _existing else partial(self._handle.create, check)
        self._tunnel: Tunnel | None = None
        self._starting: asyncio.Future[None] | None = None
        self._adaptive: Any = None
        super().__init__(asynchronous, loop, quiet or silence_logs is True, name)  # type: ignore[no-untyped-call]
        if not asynchronous:
            self._loop_runner.start()
            try:
                self._open()
                self.sync(self._start)  # type: ignore[no-untyped-call]
            except BaseException as error:
                with self._noting_failure(error):
                    self.close()
                raise
            # This runs before the handle's own hook, which would pull the head from under clients.
            atexit.register(self._disconnect_at_exit, os.getpid())

    @classmethod
    def from_name(
        cls,
        name: str | None = None,
        *,
        region: str | None = None,
        file: client.File | None = None,
        owner: str | None = None,
        key: client.File | None = None,
        shutdown_on_close: bool = False,
        **options: Any,
    ) -> Self:
        """Attach to a running cluster. `shutdown_on_close` removes only the workers it adds."""
        request = client.request_for(name, file, region, owner, key)
        return cls(_existing=request, shutdown_on_close=shutdown_on_close, **options)

    @property
    def shutdown_on_close(self) -> bool:
        return self._handle.shutdown_on_close

    @shutdown_on_close.setter
    def shutdown_on_close(self, value: bool) -> None:
        self._handle.shutdown_on_close = value

    @property
    def dashboard_link(self) -> str:
        return f"http://127.0.0.1:{self._tunnel.ports[1]}/status" if self._tunnel else ""

    @property
    def workers(self) -> list[str]:
        """The names of the workers that the cluster's machines should be running."""
        return [
            n
            for node in self._handle.nodes
            for n in variables.worker_names(self._handle.spec, node)
        ]

    def scale(self, n: int, group: str | None = None) -> Any:
        """Have `n` worker machines. Returns once they compute, or their data has moved."""
        if not isinstance(n, int) or n < 0:
            raise InputError(f"scale takes a number of machines, not {n!r}.")
        if self._adaptive:
            self._adaptive.stop()
        return self._blocking(partial(self._handle.scale, n, group))

    def adapt(  # type: ignore[override]
        self,
        minimum: int = 0,
        maximum: int | None = None,
        *,
        interval: float | str = "1s",
        wait_count: int | None = None,
        target_duration: float | str | None = None,
        group: str | None = None,
    ) -> adaptive.Adaptive:
        """Keep between `minimum` and `maximum` machines, as the scheduler's load asks."""
        maximum = max(minimum, DEFAULT_MAXIMUM) if maximum is None else maximum
        if not 0 <= minimum <= maximum:
            raise InputError(f"The minimum, {minimum}, must be from 0 to the maximum, {maximum}.")
        name = resize.group_name(self._attached, group)
        seconds = parse_timedelta(interval)
        policy = adaptive.Policy(minimum, maximum, wait_count * seconds if wait_count else PATIENCE)

        async def ask() -> tuple[int, list[str]]:
            scheduler: Any = self.scheduler_comm
            target = await scheduler.adaptive_target(target_duration=target_duration)
            try:
                identity = await scheduler.identity(n_workers=-1)
            except TypeError:  # an older scheduler, which always lists them all
                identity = await scheduler.identity()
            return target, [str(each["name"]) for each in identity["workers"].values()]

        gauge = adaptive.Gauge(self._handle, name)

        def measure() -> adaptive.Demand:
            return gauge.read(
                *asyncio.run_coroutine_threadsafe(ask(), self._asyncio_loop).result(60)
            )

        if self._adaptive:
            self._adaptive.stop()
        scale = partial(self._handle.scale, group=name)
        self._adaptive = adaptive.Adaptive(policy, seconds, measure, scale, self._tell)
        return self._adaptive  # type: ignore[no-any-return]

    def close(self, timeout: float | None = None) -> Any:
        if self.asynchronous:
            return asyncio.ensure_future(self._close())
        try:
            if self.status != Status.closed:
                self.sync(self._disconnect, callback_timeout=timeout)  # type: ignore[no-untyped-call]
                self._loop_runner.stop()
        finally:
            atexit.unregister(self._disconnect_at_exit)
            self._handle.end()

    def __await__(self) -> Generator[Any, None, Self]:
        async def started() -> Self:
            if self.status == Status.created or self._starting:
                self._starting = self._starting or asyncio.ensure_future(self._start_or_close())
                await self._starting
            return self

        return started().__await__()

    @property
    def _asyncio_loop(self) -> Any:
        return self.loop.asyncio_loop  # type: ignore[union-attr]

    def _tell(self, message: str) -> None:
        logger.info(message)
        self._cluster_manager_logs.append((datetime.now(), message))
        if not self.quiet:
            print(message, file=sys.stderr)

    def _blocking(self, work: Callable[[], object]) -> Any:
        """In the caller's thread, where Ctrl-C reaches it, unless the caller is asynchronous."""
        return asyncio.ensure_future(asyncio.to_thread(work)) if self.asynchronous else work()

    @contextlib.contextmanager
    def _noting_failure(self, first: BaseException) -> Generator[None]:
        try:
            yield
        except DaskopsError as error:
            first.add_note(f"The cluster could NOT be destroyed: {error}")
        if self._prepare and (running := sum(node.billed for node in self._handle.nodes)):
            remedy = f"daskops destroy --name {self.name}"
            first.add_note(
                f"{count(running, 'instance')} still running, and billed. To end that: {remedy}"
            )

    def _open(self) -> None:
        self._attached, head = (
            self._prepare() if self._prepare else client.find(self._handle.request)
        )
        self._tunnel, self.security = client.attach(self._attached, head, 4)
        # Before the handle's hook destroys the head, which the tunnel would go looking for.
        atexit.register(self._tunnel.close)
        self._handle.pin(self._attached)
        self.name = self._attached.name

    async def _start(self) -> None:
        assert self._tunnel
        address = f"tls://127.0.0.1:{self._tunnel.ports[0]}"
        self.scheduler_comm = rpc(
            address, connection_args=self.security.get_connection_args("client")
        )
        await asyncio.wait_for(super()._start(), PATIENCE)  # type: ignore[no-untyped-call]

    async def _start_or_close(self) -> None:
        try:
            await asyncio.to_thread(self._open)
            await self._start()
        except BaseException as error:
            with self._noting_failure(error):
                await self._close()
            raise

    async def _disconnect(self) -> None:
        with contextlib.suppress(TimeoutError):  # a frozen scheduler must not keep the bill running
            async with asyncio.timeout(CLOSING_SECONDS):
                # The clients would otherwise try to reconnect for half a minute, and complain.
                for each in [c for c in Client._instances if c.cluster is self]:
                    if each.status == "running" and each.loop is self.loop:
                        await each._close()
                await super()._close()  # type: ignore[no-untyped-call]
        self.status = Status.closed
        if self._tunnel:
            self._tunnel.close()
            atexit.unregister(self._tunnel.close)

    def _disconnect_at_exit(self, process: int) -> None:
        if os.getpid() == process:
            with contextlib.suppress(TimeoutError, RuntimeError):
                self.sync(self._disconnect, callback_timeout=10)  # type: ignore[no-untyped-call]

    async def _close(self) -> None:
        try:
            await self._disconnect()
        finally:
            await asyncio.to_thread(self._handle.end)

    async def _wait_for_workers(self, n_workers: int = 0, timeout: Any = None) -> None:
        """Dask's own counts from a listing that some releases cut short at five."""
        scheduler: Any = self.scheduler_comm
        running = 0
        try:
            async with asyncio.timeout(parse_timedelta(timeout) if timeout else None):
                while (running := len(await scheduler.ncores_running())) < n_workers:
                    await asyncio.sleep(0.1)
        except TimeoutError:
            raise WorkerStartTimeoutError(running, n_workers, timeout) from None
