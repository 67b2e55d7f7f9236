"""What AWS charges, in US dollars an hour. A price that cannot be had is None."""

import contextlib
import json
import time
from datetime import UTC, datetime
from typing import Any

from daskops.ec2.account import OPTIONAL, Account, AwsError, plain_errors
from daskops.state import store

HOURS_A_MONTH = 730
PUBLIC_ADDRESS = 0.005  # the same in every region, and not in EC2's price list
KEPT_SECONDS = 7 * 86400
LINUX = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
}


class Prices:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._spot: dict[tuple[str, str], float | None] = {}
        self._pricing: Any = None
        self._unavailable = False  # so that one time-out is not followed by more
        self._file = store.home() / "prices.json"
        self._kept: dict[str, tuple[float, float]] = {}  # when each was fetched, and the price
        with contextlib.suppress(OSError, ValueError):
            self._kept = json.loads(self._file.read_bytes())

    def instance(self, instance_type: str, spot: bool, zone: str) -> float | None:
        if not spot:
            return self._listed(LINUX | {"instanceType": instance_type})
        if (instance_type, zone) not in self._spot:
            self._spot[instance_type, zone] = self._spot_price(instance_type, zone)
        return self._spot[instance_type, zone]

    def disk(self, volume_type: str, size: int) -> float | None:
        monthly = self._listed({"productFamily": "Storage", "volumeApiName": volume_type})
        return monthly and monthly * size / HOURS_A_MONTH

    def _spot_price(self, instance_type: Any, zone: str) -> float | None:
        with contextlib.suppress(AwsError), plain_errors():
            history = self._account.ec2.describe_spot_price_history(
                InstanceTypes=[instance_type],
                AvailabilityZone=zone,
                ProductDescriptions=["Linux/UNIX"],
                StartTime=datetime.now(UTC),
            )["SpotPriceHistory"]
            return float(history[0]["SpotPrice"]) if history else None
        return None

    def _listed(self, attributes: dict[str, str]) -> float | None:
        attributes |= {"regionCode": self._account.region}
        key = " ".join([self._account.service, *attributes.values()])
        if time.time() - self._kept.get(key, (0, 0))[0] > KEPT_SECONDS:
            if (price := self._fetch(attributes)) is None:
                return None
            self._kept[key] = (time.time(), price)
            with contextlib.suppress(OSError):
                store.write_privately(self._file, json.dumps(self._kept))
        return self._kept[key][1]

    def _fetch(self, attributes: dict[str, str]) -> float | None:
        if self._unavailable:
            return None
        filters = [{"Type": "TERM_MATCH", "Field": k, "Value": v} for k, v in attributes.items()]
        try:
            with plain_errors():
                self._pricing = self._pricing or self._account.client(
                    "pricing", OPTIONAL, "us-east-1"
                )
                reply = self._pricing.get_products(ServiceCode="AmazonEC2", Filters=filters)
            amounts = [
                float(dimension["pricePerUnit"]["USD"])
                for product in map(json.loads, reply["PriceList"])
                for term in product["terms"].get("OnDemand", {}).values()
                for dimension in term["priceDimensions"].values()
            ]
        except (AwsError, KeyError, ValueError):
            self._unavailable = True
            return None
        return max(amounts, default=0) or None  # reserved capacity is listed beside it, at 0
