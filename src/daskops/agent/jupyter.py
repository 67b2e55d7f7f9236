"""Asking the head's JupyterLab how it is. daskops pastes this file into the scripts that use it."""

import json
import os
import urllib.request
from pathlib import Path
from typing import Any


def jupyter_listens(port: int) -> bool:
    """While JupyterLab is down, another user could listen on its port and be sent its token."""
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    ours = (f"0100007F:{port:04X}", "0A", str(os.getuid()))
    return any((row[1], row[3], row[7]) == ours for row in rows)


def jupyter_status(jupyter: "dict[str, Any]") -> "dict[str, Any]":
    """Empty if it does not answer."""
    if not jupyter_listens(jupyter["port"]):
        return {}
    try:
        token = Path(jupyter["token_file"]).read_text().strip()
        url = f"http://127.0.0.1:{jupyter['port']}/api/status"
        request = urllib.request.Request(url, headers={"Authorization": f"token {token}"})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=10) as reply:
            return dict(json.load(reply))
    except OSError:
        return {}
