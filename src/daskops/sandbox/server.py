"""The sandbox's daemon: the EC2 API on loopback, and the nodes' resolver."""

import importlib
import json
import logging
import os
from collections.abc import Iterable
from typing import Any

from werkzeug.serving import make_server

from daskops.sandbox import control, images, network, resolver
from daskops.sandbox.system import RUN_DIR


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    network.open_downloads(resolver.start())

    # moto reads its list of images when it is imported.
    listing = RUN_DIR / "images.json"
    listing.write_text(json.dumps([image.describe() for image in images.STOCK.values()]))
    os.environ["MOTO_AMIS_PATH"] = str(listing)
    importlib.import_module("daskops.sandbox.hooks")
    from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app

    from daskops.sandbox.machine import MOTO_LOCK

    moto = DomainDispatcherApplication(create_backend_app)

    def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] == control.ADDRESS_PATH:
            start_response("200 OK", [("Content-Type", "text/plain")])
            return [f"{network.GATEWAY}\n".encode()]
        with MOTO_LOCK:
            return list(moto(environ, start_response))

    server = make_server("127.0.0.1", 0, application, threaded=True)
    control.announce(server.port)
    server.serve_forever()


if __name__ == "__main__":
    main()
