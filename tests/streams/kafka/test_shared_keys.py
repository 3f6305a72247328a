"""API keys on two gateways. No worker is needed."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.gateway import eventually, in_thread, two_models, write_config
from tests.support.kafka import deployment
from tests.support.provider import Provider

KEYS = "/api/v1/keys"


def works(gateway, *keys):
    return [gateway.http.get("/v1/models", headers={"x-api-key": key}).status_code == 200 for key in keys]


def test_a_revoked_key_stops_on_every_replica_and_stays_so_through_reloads_and_restarts(tmp_path):
    with Provider() as provider, deployment(tmp_path, two_models(provider), partitions=1) as site:

        def files(name, **keys):
            written = [{"name": each, "key": key} for each, key in keys.items()]
            auth = {"admin_token": "admin-token", "api_keys": written}
            return tmp_path / name, site.models, site.settings | {"auth": auth}

        with (
            in_thread(*files("a", app="leaked", rolling="on-a")) as a,
            in_thread(*files("b", app="leaked", rolling="on-b")) as b,
        ):
            with ThreadPoolExecutor(2) as pool:
                answers = list(pool.map(lambda each: each.admin.post(KEYS, json={"name": "ci"}), (a, b)))
            won, lost = sorted(answers, key=lambda answer: answer.status_code)
            assert (won.status_code, lost.status_code) == (201, 409)
            first = won.json()["key"]
            eventually(lambda: works(a, first) == works(b, first) == [True])
            second = b.admin.post(f"{KEYS}/ci/rotate", json={"overlap_sec": 0}).json()["key"]
            for name in ("app", "rolling"):
                assert a.admin.delete(f"{KEYS}/{name}").status_code == 204
            dead = ("leaked", "on-a", "on-b", first)
            eventually(lambda: not any(works(a, *dead) + works(b, *dead)))

            for name in "ab":
                write_config(*files(name, app="fresh", renamed="leaked"))
            a.admin.post("/reload").raise_for_status()
            eventually(lambda: all(works(a, "fresh", second) + works(b, "fresh", second)))
            assert not any(works(a, *dead) + works(b, *dead))

        with in_thread(*files("c", app="leaked", rolling="on-b")) as restarted:
            eventually(lambda: works(restarted, second) == [True])
            assert not any(works(restarted, *dead))
        records = site.records("control")
        assert len({record.key for record in records}) == len(records), "compaction would drop a command"
        assert not any(key.encode() in record.value for record in records for key in (*dead, second))
