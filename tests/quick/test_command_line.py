import re
import sys
from importlib import metadata
from typing import get_args

import pexpect
import pytest
import yaml
from botocore import xform_name
from support.cli import ROOT

from daskops.cli import tables
from daskops.cli.main import cli as commands
from daskops.ec2 import power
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


def every_command(group=commands, path=()):
    for name, command in group.commands.items():
        yield (*path, name), command
        if hasattr(command, "commands"):
            yield from every_command(command, (*path, name))


def test_every_commands_help_has_an_example_of_it():
    for path, command in every_command():
        assert f"daskops {' '.join(path)}" in command.help.partition("Example: ")[2], path


def test_the_reference_pages_are_those_of_the_code(cli):
    assert cli.run([sys.executable, ROOT / "scripts" / "reference", "--check"]).err == ""


def test_every_test_that_the_docs_name_exists():
    def found(pattern, paths):
        return {name for path in paths for name in re.findall(pattern, path.read_text())}

    named = found(r"`(test_\w+)`", ROOT.glob("docs/*.md"))
    assert len(named) > 40 and named <= found(r"def (test_\w+)", ROOT.glob("tests/*/test_*.py"))


def test_a_shell_completes_commands_and_options(cli):
    cli.env["PATH"] = f"{cli.program.parent}:/usr/bin:/bin"
    ask = (
        "COMP_WORDS=({}); COMP_CWORD={}; COMPREPLY=(); _daskops_completion daskops; echo $COMPREPLY"
    )
    script = [
        cli("completion", "bash").out,
        ask.format("daskops sca", 1),
        ask.format("daskops up --dry", 2),
    ]
    assert cli.run(["bash", "-c", "\n".join(script)]).out == "scale\n--dry-run\n"
    assert metadata.version("daskops") in cli("--version").out


def test_no_color(cli):
    cli.write("cluster.yaml", "local: true")
    for value, coloured in (("", True), ("1", False)):
        shown = pexpect.run(
            f"{cli.program} doctor", cwd=cli.folder, env=cli.variables | {"NO_COLOR": value}
        )
        assert (b"\x1b[" in shown) == coloured


def test_the_policy_allows_no_call_that_the_source_does_not_make(cli):
    source = "".join(path.read_text() for path in (ROOT / "src/daskops/ec2").glob("*.py"))
    # These are rights that a call needs besides its own, and calls whose names are put together.
    implied = {"CreateTags", "PassRole", "TagRole", "TagInstanceProfile", "CreateServiceLinkedRole"}
    implied |= {f"{action.title()}Instances" for action in get_args(power.Action)}
    actions = {
        a.partition(":")[2] for each in cli("iam-policy").json["Statement"] for a in each["Action"]
    }
    assert [each for each in actions - implied if xform_name(each) not in source] == []
    assert "iam:CreateRole" not in cli("iam-policy", "--no-s3").out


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
