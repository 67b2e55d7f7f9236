"""The commands about the AWS account, and about who may use a cluster."""

import json
import shlex
from dataclasses import asdict
from datetime import UTC, datetime

import click

from daskops.cli import options, tables
from daskops.cli.session import Session

HEADINGS = ("NAME", "OWNER", "REGION", "NODES", "RUNNING", "AGE", "DISKS", "AN HOUR", "A MONTH")


@click.command("list")
@options.cluster
@click.option("--all-regions", is_flag=True, help="Look in every region of the account.")
@options.json
@click.pass_obj
def list_clusters(session: Session, all_regions: bool) -> int:
    """List the region's clusters, whoever owns them, with their age and what they now cost.

    Example: daskops list --all-regions
    """
    request = session.finding(needs_name=False)
    from daskops.pipeline.costs import dollars, monthly
    from daskops.pipeline.listing import listing
    from daskops.spec.durations import spoken

    found, now = listing(request, session, all_regions), datetime.now(UTC)
    problem = "\n".join(f"{region} was not listed. {why}" for region, why in found.unread.items())
    rows = [
        (
            tables.printable(each.name),
            tables.printable(each.owner or "-"),
            each.region or "-",
            each.nodes,
            each.running if each.region else "-",
            spoken((now - each.launched).total_seconds()) if each.launched else "-",
            f"{each.disk_gb} GB" if each.region else "-",
            dollars(each.cost_per_hour) if each.region else "-",
            dollars(monthly(each.cost_per_hour)) if each.region else "-",
        )
        for each in found.clusters
    ]
    if session.as_json:
        clusters = [each.as_json() for each in found.clusters]
        session.document(
            {"ok": not problem, "clusters": clusters} | ({"error": problem} if problem else {})
        )
    elif rows:
        tables.print_table(HEADINGS, rows)
    elif not problem:
        click.echo(f"No clusters in {found.where}.")
    if problem:
        session.say(problem)
    return 1 if problem else 0


@click.command()
@options.cluster
@options.json
@click.pass_obj
def doctor(session: Session) -> int:
    """Check ssh, the AWS credentials, their permissions, and the vCPU quota for the spec.

    Example: daskops doctor
    """
    request = session.request()
    from daskops.pipeline.doctor import examine

    checks = list(examine(request))
    failed = [each.name for each in checks if each.status == "failed"]
    if session.as_json:
        error = {"error": f"Failed: {', '.join(failed)}"} if failed else {}
        session.document({"ok": not failed, "checks": [*map(asdict, checks)], **error})
    else:
        colours = {"ok": "green", "failed": "red", "unknown": "yellow"}
        rows = [(c.name, click.style(c.status, fg=colours[c.status]), c.message) for c in checks]
        tables.print_table(("CHECK", "RESULT", ""), rows)
    return 1 if failed else 0


@click.command("iam-policy")
@click.option("--s3/--no-s3", default=True, help="Allow making the roles that `s3:` needs.")
@options.json
@click.pass_obj
def iam_policy(session: Session, s3: bool) -> None:
    """Print the least IAM policy under which daskops works.

    Example: daskops iam-policy --no-s3 > policy.json
    """
    from daskops.ec2 import policy

    click.echo(json.dumps(policy.document(s3), indent=2))
    if s3:
        session.say(
            "Whoever may write a role's policy can give it any right. --no-s3 leaves that out."
        )


@click.command()
@options.cluster
@click.pass_obj
def share(session: Session) -> None:
    """Print what a colleague, or a second laptop, needs to use the cluster.

    Example: daskops share --name analysis
    """
    request = session.finding()
    from daskops.pipeline.cluster import opened

    with opened(request, session) as cluster:
        fleet = cluster.require_fleet("Share the file, and access to the machines.")
        cluster.check_keys()
        key = cluster.login(cluster.nodes[0]).key
    place = ["--name", cluster.name, "--region", fleet.account.region, "--owner", fleet.label.owner]
    click.echo(f"Send this key privately. It gives root on every node:\n  {key}")
    click.echo(f"With credentials for account {fleet.account.number}, they then run:")
    click.echo(f"  chmod 600 KEY\n  {shlex.join(['daskops', 'status', *place, '--key', 'KEY'])}")


COMMANDS = (list_clusters, doctor, iam_policy, share)
