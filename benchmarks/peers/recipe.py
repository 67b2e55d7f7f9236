"""What every peer installs: the environment, supervisor, TLS, and JupyterLab on the head."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mirror
import yaml

from daskops.state import credentials

HOME = "/opt/dask"
MICROMAMBA = f"{mirror.CONDA}/conda-forge/linux-64/micromamba-2.9.0-0.tar.bz2"
# The nodes have neither curl nor bzip2.
FETCH = (
    "python3 -c 'import sys, tarfile, urllib.request as u; "
    't = tarfile.open(fileobj=u.urlopen(sys.argv[1]), mode="r|bz2"); '
    f't.extract(next(m for m in t if m.name == "bin/micromamba"), "{HOME}", filter="data")\' '
    + MICROMAMBA
)
CREATE = (
    f"cd {HOME} && HOME={HOME} PIP_INDEX_URL={mirror.PYPI} PIP_TRUSTED_HOST={mirror.ORIGIN[7:]} "
    f"bin/micromamba create --quiet --yes --channel-alias {mirror.CONDA} --prefix {HOME}/env "
    "--file environment.yml"
)
UNIT = f"""\
[Service]
User=dask
Environment=DASK_CONFIG={HOME}/dask.yaml
ExecStart={HOME}/env/bin/supervisord --nodaemon --configuration {HOME}/supervisord.conf
Restart=always
[Install]
WantedBy=multi-user.target
"""
COMPUTE = """\
from distributed import Client
for tries_left in (2, 1, 0):  # under TLS, a worker that vanishes can cost a client its connection
    try:
        client = Client({address!r}, timeout=120)
        client.wait_for_workers({workers}, 120)
        tasks = [client.submit(abs, 1, workers=[w], pure=False) for w in client.nthreads()]
        assert [each.result(20) for each in tasks]
        break
    except BaseException:
        assert tries_left
"""
FILES = ("environment.yml", "dask.yaml", "supervisord.conf", "ca.pem", "cert.pem", "key.pem")


@dataclass
class Site:
    """Hosts, the first of which is the head, and a folder with each role's files."""

    folder: Path
    key: Path
    machines: list[Any]

    @property
    def addresses(self) -> list[str]:
        return [each["PublicIpAddress"] for each in self.machines]

    @property
    def scheduler(self) -> str:
        return f"tls://{self.machines[0]['PrivateIpAddress']}:8786"

    def role(self, address: str) -> str:
        return "head" if address == self.addresses[0] else "worker"

    def write(self, environment: str) -> None:
        member = {"cert": f"{HOME}/cert.pem", "key": f"{HOME}/key.pem"}
        tls = {"ca-file": f"{HOME}/ca.pem"} | dict.fromkeys(
            ("client", "scheduler", "worker"), member
        )
        settings = json.dumps({"distributed": {"comm": {"require-encryption": True, "tls": tls}}})
        programs = {
            "head": ["dask scheduler --protocol tls", "jupyter-lab --no-browser"],
            "worker": [f"dask worker {self.scheduler} --protocol tls --no-dashboard"],
        }
        certificates = credentials.certificates()
        for role, commands in programs.items():
            wish = yaml.safe_load(environment)
            wish["dependencies"] += ["jupyterlab"] * (role == "head") + [
                "pip",
                {"pip": ["supervisor"]},
            ]
            conf = f"[supervisord]\ndirectory={HOME}\nlogfile={HOME}/log\npidfile={HOME}/pid\n"
            for number, command in enumerate(commands):
                conf += f"[program:p{number}]\ncommand={HOME}/env/bin/{command}\nautorestart=true\n"
                conf += f"directory={HOME}\n"
            texts = [yaml.safe_dump(wish), settings, conf, *certificates.values()]
            (self.folder / role).mkdir(parents=True, exist_ok=True)
            for name, text in {
                **dict(zip(FILES, texts, strict=True)),
                "dask.service": UNIT,
            }.items():
                (self.folder / role / name).write_text(text)

    def ssh(self, address: str, command: str, stdin: str = "", check: bool = True) -> bool:
        options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", f"-i{self.key}"]
        argv = ["ssh", *options, f"admin@{address}", command]
        done = subprocess.run(argv, input=stdin, text=True, capture_output=True, check=False)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.returncode == 0

    def on_each(self, addresses: list[str], job: Any) -> None:
        with ThreadPoolExecutor(len(addresses)) as pool:
            list(pool.map(job, addresses))

    def compute(self) -> None:
        """Return once a task has run on every worker."""
        script = COMPUTE.format(address=self.scheduler, workers=len(self.machines) - 1)
        python = f"sudo DASK_CONFIG={HOME}/dask.yaml timeout 180 {HOME}/env/bin/python -"
        self.ssh(self.addresses[0], python, script)
