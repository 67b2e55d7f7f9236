"""Prices, `list`, `doctor` and credentials."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from daskops.sandbox import images

LIST_PRICES = {"m7i.large": "0.1", "m7i.xlarge": "0.2", "gp3": "0.073"}


class Aws(BaseHTTPRequestHandler):
    """The services that moto lacks or has no figures for, and STS turning credentials down."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, target = 200, self.headers.get("X-Amz-Target", "")
        if target.endswith("GetProducts"):
            asked = [each["Value"] for each in json.loads(body)["Filters"]]
            prices = [
                {"priceDimensions": {"d": {"pricePerUnit": {"USD": LIST_PRICES[name]}}}}
                for name in asked
                if name in LIST_PRICES
            ]
            reply = json.dumps(
                {"PriceList": [json.dumps({"terms": {"OnDemand": {"t": p}}}) for p in prices]}
            )
        elif target.endswith("GetServiceQuota"):
            reply = json.dumps({"Quota": {"Value": 16.0 if b"1216C47A" in body else 0.0}})
        else:
            error = "<Error><Code>ExpiredToken</Code><Message>It has expired.</Message></Error>"
            status, reply = 403, f"<ErrorResponse>{error}</ErrorResponse>"
        self.send_response(status)
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def url():
    with HTTPServer(("127.0.0.1", 0), Aws) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_dry_run_gives_the_hourly_price_or_says_that_it_is_unknown(cli, cloud, url):
    before = cloud.everything()
    assert "Price: unknown" in cli("up", "--dry-run").out
    cli.env["AWS_ENDPOINT_URL_PRICING"] = url
    result = cli("up", "--dry-run", "--workers", "3", "--json")
    disk_and_address = 50 * 0.073 / 730 + 0.005
    assert result.json["price"]["per_hour"] == pytest.approx(0.1 + 3 * 0.2 + 4 * disk_and_address)
    assert "3 x m7i.xlarge with 50 GB: $0.630" in str(result.json["notes"])
    assert cloud.everything() == before


def test_list_counts_stopped_disks_in_every_region(cli, cloud, url):
    cli.env["AWS_ENDPOINT_URL_PRICING"] = url
    cli.write("cluster.yaml", "name: far\nregion: eu-west-1\nworkers: 0")
    cli("up", "--no-provision")
    cli("stop")
    (cli.folder / "cluster.yaml").unlink()
    assert cli("list", "--json").json["clusters"] == []
    (listed,) = cli("list", "--all-regions", "--json").json["clusters"]
    assert (listed["region"], listed["running"], listed["disk_gb"]) == ("eu-west-1", 0, 50)
    assert cli("list", "--region", "eu-west-1").out.split()[-2:] == ["$0.005", "$3.65"]
    cli("destroy", "--name", "far", "--region", "eu-west-1", "--yes")


def test_doctor_weighs_the_spec_and_what_already_runs_against_the_quota(cli, cloud, url):
    def results(code):
        return {each["name"]: each for each in cli("doctor", "--json", code=code).json["checks"]}

    before = cloud.everything()
    assert {name: each["status"] for name, each in results(0).items()} == {
        "ssh": "ok",
        "credentials": "ok",
        "address": "ok",
        "permissions": "ok",
        "quota": "unknown",
    }
    assert cloud.everything() == before
    cli.env["AWS_ENDPOINT_URL_SERVICE_QUOTAS"] = url
    assert results(0)["quota"]["status"] == "ok"
    one = {"MinCount": 1, "MaxCount": 1, "ImageId": images.DEFAULT.ami_id}
    cloud.ec2.run_instances(InstanceType="c7i.2xlarge", **one)
    assert "10 vCPUs needed, 8 in use, 16 allowed" in results(1)["quota"]["message"]


def test_expired_credentials_name_the_command_that_renews_them(cli, url):
    cli.env["AWS_ENDPOINT_URL_STS"] = url
    assert "AWS_ACCESS_KEY_ID" in cli("list", code=2).err
    sso = "sso_start_url = https://a.invalid\nsso_region = us-east-1\n"
    sso += "sso_account_id = 1\nsso_role_name = r"
    cli.write("config", f"[profile lab]\n{sso}")
    cli.env |= dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
    cli.env |= {"AWS_CONFIG_FILE": "config", "AWS_PROFILE": "lab", "HOME": str(cli.folder)}
    assert "`aws sso login --profile lab`" in cli("list", code=2).err
