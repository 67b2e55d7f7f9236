"""The recipe for pyinfra."""

from pyinfra import host
from pyinfra.facts.files import File
from pyinfra.operations import files, server, systemd
from pyinfra.operations.util import any_changed

server.user(user="dask", home="/opt/dask", system=True)
written = [
    files.put(src=f"{host.data.files}/{name}", dest=f"/opt/dask/{name}", user="dask", mode="600")
    for name in host.data.names
]
if not host.get_fact(File, "/opt/dask/env/bin/supervisord"):
    server.shell(commands=[host.data.fetch, host.data.create])
unit = files.put(src=f"{host.data.files}/dask.service", dest="/etc/systemd/system/dask.service")
systemd.service(service="dask", restarted=True, daemon_reload=True, _if=any_changed(unit, *written))
systemd.service(service="dask", enabled=True)
