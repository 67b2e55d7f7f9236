"""On a spot node: waits for EC2's interruption notice, and then retires the node's workers."""

from __future__ import annotations

import json
import subprocess
import time
import urllib.request
from http.client import HTTPException
from pathlib import Path

SERVICE = "http://169.254.169.254/latest"
POLL_SECONDS = 2
MOVING_SECONDS = 100  # of the two minutes that EC2 gives


def noticed() -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
    try:
        request = urllib.request.Request(f"{SERVICE}/api/token", headers=lifetime, method="PUT")
        with direct.open(request, timeout=2) as reply:
            token = {"X-aws-ec2-metadata-token": reply.read().decode()}
        request = urllib.request.Request(f"{SERVICE}/meta-data/spot/instance-action", headers=token)
        direct.open(request, timeout=2).close()
    except (OSError, HTTPException):  # 404 until there is a notice
        return False
    return True


def watch(node: Path, instance_id: str) -> None:
    while not noticed():
        time.sleep(POLL_SECONDS)
    print("EC2 is taking this node back. Retiring its workers.", flush=True)
    # With nowhere to put the data, the workers serve it until the end. A node may yet join.
    terms = {"seconds": MOVING_SECONDS, "force": False, "doomed": True}
    request = json.dumps({"nodes": [instance_id], **terms})
    script = Path(__file__).with_name("retire.py")
    while True:
        argv = [str(node / "bin" / "activated"), "python", "-I", str(script), request]
        subprocess.run(argv, check=False)
        time.sleep(5)
