import sys

import pytest
import yaml
from support.cli import ROOT

from daskops.cli import tables
from daskops.cli.main import cli as commands
from daskops.model.report import Cause, Report, Row

ROLES = sorted((ROOT / "roles").iterdir())


def test_help_and_a_spec_error_import_nothing_heavy(cli):
    cli.write("cluster.yaml", "wokers: 1")
    for arguments, code in ((["--help"], 0), (["up"], 2)):
        imports = cli.run([sys.executable, "-X", "importtime", cli.program, *arguments], code).err
        assert not {"boto3", "distributed", "ansible_runner", "rattler"} & set(imports.split())


@pytest.mark.parametrize("arguments", [["up", "--workers", "many"], ["status", "--file", "absent"]])
def test_json_is_one_document_on_failure_too(cli, arguments):
    document = cli(*arguments, "--json", code=2).json
    assert document["ok"] is False and arguments[-1] in document["error"]


def test_the_manual_lists_every_command_and_option():
    manual = (ROOT / "docs/commands.md").read_text()
    for name, command in commands.commands.items():
        assert f"`{name}" in manual
        for option in (each.opts[-1] for each in command.params if each.opts[-1][0] == "-"):
            assert option in manual, f"{name} {option}"


def test_each_cause_is_printed_once_with_its_nodes_and_as_plain_text(capsys):
    rows = [Row(f"node-{number}", "worker", "default") for number in range(3)]
    for row in rows[:2]:
        row.fail(Cause("worker", "[bold]no[/bold]", f"\x1b[2Jlog of {row.name}"))
    tables.print_report(Report("lab", rows))
    assert capsys.readouterr().out.splitlines()[4:] == [
        "",
        "node-0, node-1: worker: [bold]no[/bold]",
        "  | log of node-0",
    ]


@pytest.mark.parametrize("role", ROLES, ids=lambda role: role.name)
def test_a_roles_argument_spec_matches_its_defaults(role):
    spec = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]
    file = role / "defaults/main.yml"
    defaults = yaml.safe_load(file.read_text()) if file.exists() else {}
    optional = {name for name, each in spec.get("options", {}).items() if not each.get("required")}
    assert optional == defaults.keys()
    assert role.name == "daskops" or (ROOT / "molecule" / role.name / "molecule.yml").exists()
