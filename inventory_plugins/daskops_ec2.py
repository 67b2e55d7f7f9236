from __future__ import annotations

DOCUMENTATION = """
name: daskops_ec2
short_description: The nodes of a daskops cluster, from their EC2 tags
description:
  - Reads a file whose name ends in C(daskops_ec2.yml) or C(daskops_ec2.yaml).
  - Hosts are named by instance id. They are grouped as C(head), C(workers) and, for each worker
    group, C(workers_NAME). Only running instances are listed.
  - Hosts come with daskops's own SSH settings, so its key and pinned host keys apply.
  - AWS credentials are found as the AWS command line finds them.
requirements:
  - daskops, installed in the Python that runs Ansible
options:
  plugin:
    description: Marks the file as this plugin's.
    required: true
    type: str
    choices: [daskops_ec2]
  cluster:
    description: The cluster's name.
    type: str
  region:
    description: Its region. By default, that of the AWS configuration.
    type: str
  owner:
    description: Its owner. By default, the IAM user or role in use.
    type: str
  hosts_file:
    description:
      - A JSON file of hosts to list in place of asking EC2. daskops passes its own node list this
        way, because EC2's listings lag behind launches.
    type: path
"""

EXAMPLES = """
# analysis.daskops_ec2.yml
plugin: daskops_ec2
cluster: analysis
region: us-east-1
"""

import json
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin


class InventoryModule(BaseInventoryPlugin):  # type: ignore[misc]
    NAME = "daskops_ec2"

    def verify_file(self, path: str) -> bool:
        named = path.endswith(("daskops_ec2.yml", "daskops_ec2.yaml"))
        return named and bool(super().verify_file(path))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        self._read_config_data(path)
        hosts_file = self.get_option("hosts_file")
        hosts = json.loads(Path(hosts_file).read_bytes()) if hosts_file else self._discover()
        for group in ("head", "workers"):
            inventory.add_group(group)
        for name, host in hosts.items():
            inventory.add_host(name)
            for group in host["groups"]:
                inventory.add_child(inventory.add_group(group), name)
            # Ansible never runs these strings as templates, so users' text stays text.
            for variable, value in host["vars"].items():
                inventory.set_variable(name, variable, value)

    def _discover(self) -> Any:
        from daskops.api.inventory import hosts
        from daskops.model.errors import DaskopsError

        name, region, owner = (self.get_option(key) for key in ("cluster", "region", "owner"))
        if not name:
            raise AnsibleParserError("daskops_ec2 needs `cluster`, the cluster's name")
        try:
            return hosts(name, region, owner)
        except DaskopsError as error:
            raise AnsibleParserError(str(error)) from None
