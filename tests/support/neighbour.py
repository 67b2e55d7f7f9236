"""What another user of the same machine gets from daskops's services. Usage: NODE_DIR WORKDIR"""

import json
import os
import socket
import ssl
import sys
import urllib.error
import urllib.request
from pathlib import Path

node, workdir = map(Path, sys.argv[1:])
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def outcome(attempt):
    try:
        return attempt()
    except urllib.error.HTTPError as error:
        return error.code
    except (PermissionError, ssl.SSLError, ConnectionResetError):
        return "refused"


def post(port, path):
    return outcome(lambda: direct.open(f"http://127.0.0.1:{port}{path}", b"{}").status)


def speak(address):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection(address, 10)) as peer:
        return "answered" if peer.recv(1) else "refused"


listening = [
    (socket.inet_ntoa(bytes.fromhex(row[1][:8])[::-1]), int(row[1][9:], 16))
    for row in map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
    if row[3] == "0A" and int(row[7]) not in (0, os.getuid())
]
web = [port for host, port in listening if host == "127.0.0.1" and port != 8888]
supervisor = str(node / "run/supervisor.sock")
found = {
    "dask": sorted({outcome(lambda a=a: speak(a)) for a in listening if a[0] != "127.0.0.1"}),
    "dask's api": sorted({post(port, "/api/v1/retire_workers") for port in web}),
    "jupyter": [post(8888, "/api/kernels"), post(8888, "/api/terminals")],
    "supervisor": outcome(lambda: socket.socket(socket.AF_UNIX).connect(supervisor)),
    "secrets": [outcome((node / n).read_text) for n in ("etc/key.pem", "record/jupyter-token")],
    "modules": [outcome((each / "dask.py").touch) for each in (workdir, node / "libexec")],
}
print(json.dumps(found))
