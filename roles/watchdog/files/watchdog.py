"""Powers this node off when the cluster is idle, has had its time, or has lost its head.

It runs on the system's Python, unprivileged, with no AWS credentials. Its unit turns the exit code
into the power-off.
"""

from __future__ import annotations

import json
import sys
import threading
import time
from pathlib import Path
from typing import Any

import watchdog_link as link
import watchdog_spot as spot
import watchdog_usage as usage
from watchdog_work import Work

HERE = Path(__file__).parent
STATE = Path("/run/daskops-watchdog/state.json")
CLONE, POWER_OFF = 78, 79
HOLDING_SECONDS = 12 * 3600  # how much longer an idle cluster runs for the data that it holds
HEADLESS_SECONDS = 600


def idle_limit(timeout: float | None, holding: list[str]) -> float | None:
    return timeout and timeout + (HOLDING_SECONDS if holding else 0)


class Watchdog:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.node = Path(settings["node_dir"])
        self.timeout: float | None = settings["idle_timeout"] or None
        self.tick = min(5, (self.timeout or 60) / 10)
        self.usage = usage.Usage(str(self.node), min(60, (self.timeout or 3600) / 3))
        self.head = (settings["head_address"], settings["port"])
        self.active = time.monotonic()
        self.lifetime = int((HERE / "max-lifetime").read_text()) or None
        # A limit that is set on a running cluster counts from then.
        booted = time.time() - usage.uptime() + usage.process(1).started
        self.born = max(booted, (HERE / "max-lifetime").stat().st_mtime)

    def look(self) -> str | None:
        """The reason to power off, if there is one."""
        raise NotImplementedError

    def publish(self, **state: object) -> None:
        draft = STATE.with_suffix(".new")
        draft.write_text(json.dumps({"held": self.usage.held, **state}))
        draft.replace(STATE)

    def life_left(self) -> float | None:
        return self.lifetime and self.born + self.lifetime - time.time()


class Head(Watchdog):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self.work = Work(self.node, settings["jupyter_port"])
        self.reports: dict[str, tuple[float, list[str]]] = {}
        self.verdict: str | None = None
        link.serve(self.head, self.node / "etc", self.answer)

    def answer(self, report: dict[str, Any]) -> dict[str, Any]:
        self.reports[report["name"]] = (time.monotonic(), report["busy"])
        self.active = time.monotonic() if report["held"] else self.active
        return {"power_off": self.verdict}

    def look(self) -> str | None:
        busy, holding = self.work.look()
        now = time.monotonic()
        self.reports[self.settings["name"]] = (now, self.usage.reasons())
        for name, (heard, reasons) in sorted(self.reports.copy().items()):
            busy += [f"{each} on {name}" for each in reasons if now - heard < 3 * self.tick]
        self.active = now if busy or self.usage.held else self.active
        limit, life = idle_limit(self.timeout, holding), self.life_left()
        left = limit and self.active + limit - now
        self.publish(busy=busy[:10], holding=holding, idle_left=left, life_left=life)
        if life is not None and life <= 0:
            self.verdict = "the cluster has reached max_lifetime"
        elif left is not None and left <= 0:
            self.verdict = "the cluster is idle"
        if self.verdict:
            time.sleep(2 * self.tick + 1)  # every worker asks in this time
        return self.verdict


class Worker(Watchdog):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        if settings["spot"]:
            arguments = (self.node, settings["instance_id"])
            threading.Thread(target=spot.watch, args=arguments, daemon=True).start()

    def look(self) -> str | None:
        busy = self.usage.reasons()
        self.publish(busy=busy)
        report = {"name": self.settings["name"], "busy": busy, "held": self.usage.held}
        if answer := link.ask(self.head, self.node / "etc", report):
            self.active = time.monotonic()
            return answer["power_off"] and str(answer["power_off"])
        if (life := self.life_left()) is not None and life <= 0:
            return "this node has reached max_lifetime"
        if busy or self.usage.held or self.timeout is None:
            self.active = time.monotonic()
        elif time.monotonic() - self.active > min(self.timeout, HEADLESS_SECONDS):
            # The head's watchdog may be down while its scheduler still has work for this node.
            if not link.listening((self.head[0], self.settings["scheduler_port"])):
                return "the head is gone"
            self.active = time.monotonic()
        return None


def own_files() -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in HERE.glob("[!.]*") if path.is_file()}


def main() -> int:
    started_with = own_files()
    settings = json.loads((HERE / "settings.json").read_bytes())
    if Path("/run/cloud-init/.instance-id").read_text().strip() != settings["instance_id"]:
        return CLONE
    watchdog = Head(settings) if settings["head"] else Worker(settings)
    while own_files() == started_with:  # systemd starts it again, on the new ones
        if reason := watchdog.look():
            print(f"Powering off: {reason}.", flush=True)
            return POWER_OFF
        time.sleep(watchdog.tick)
    return 0


if __name__ == "__main__":
    sys.exit(main())
