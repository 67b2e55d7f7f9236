"""Each role alone under plain Ansible: check mode, converge, idempotence and verify."""

import os

import pytest
from support.cli import BIN, ROOT, Cli

SCENARIOS = sorted(path.parent.name for path in ROOT.glob("molecule/*/molecule.yml"))


@pytest.mark.parametrize("role", SCENARIOS)
def test_molecule(role, cloud, tmp_path):
    variables = {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "LC_ALL": "C.UTF-8",
        "NO_COLOR": "1",
        "PYTHONWARNINGS": "ignore",
        "MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path),
        "ANSIBLE_HOME": str(tmp_path / "ansible"),
    }
    base = ["--base-config", ".config/molecule/config.yml"]
    molecule = Cli(ROOT, cloud.variables | variables)
    result = molecule.run([BIN / "molecule", *base, "test", "--scenario-name", role])
    assert "idempotence: Executed: Successful" in result.text
