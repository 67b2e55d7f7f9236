"""The sandbox's daemon: the EC2 API on loopback, and the nodes' resolver."""

import json
import logging
import os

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
    from daskops.sandbox import hooks
    from daskops.sandbox.endpoint import application

    hooks.install()
    server = make_server("127.0.0.1", 0, application, threaded=True)
    control.announce(server.port)
    server.serve_forever()


if __name__ == "__main__":
    main()
