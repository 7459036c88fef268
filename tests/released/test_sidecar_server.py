"""Today's reference server answers a release's recorded requests. The other direction is in test_formats."""

import httpx
import pytest

from . import reading, sidecars
from .releases import read_json


@pytest.mark.parametrize("kind", sidecars.MODELS)
def test_a_recorded_exchange_gets_the_same_replies(release, kind):
    folder = release / "examples" / "sidecar"
    exchange = read_json(folder / f"{kind}-exchange.json")
    assert [step["method"] for step in exchange] == ["GET", "POST"]
    with sidecars.serving(sidecars.reference_server(), folder / f"{kind}.py") as (url, _):
        for step in exchange:
            reply = httpx.request(step["method"], url + step["path"], content=step["body"], timeout=60)
            found = reply.raise_for_status().json()
            if "source" in step["reply"]:  # It hashes the model's path, which moves with the checkout.
                assert len(found.pop("source")) == len(step["reply"].pop("source"))
            assert list(reading.losses(step["reply"], found, step["path"])) == []
