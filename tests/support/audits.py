"""A simulated judge, which reads the real judge's prompt, and ways to wait for a gateway's audits."""

import json
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import eventually
from tests.support.provider import Script


def shown_to_judge(received):
    """The material in a judge's call, or None for any other call."""
    return json.loads(received.body["messages"][-1]["content"]) if b"answer_a" in received.raw else None


def judging(scores, favour_first=0, **script):
    """A judge that knows each answer's score by its text."""

    def verdict(received):
        shown = shown_to_judge(received)
        first, second = scores[shown["answer_a"]] + favour_first, scores[shown["answer_b"]]
        return Script(text=json.dumps({"score_a": first, "score_b": second}), **script)

    return verdict


def audits(gateway, count, application="default"):
    """Waits until that many have ended or been left out, and counts them by result."""

    def results():
        families = text_string_to_metric_families(gateway.http.get(gateway.metrics_url).text)
        found = Counter(
            {
                sample.labels["result"]: sample.value
                for family in families
                for sample in family.samples
                if sample.name == "router_shadow_total" and sample.labels["application"] == application
            }
        )
        return found.total() >= count and found

    return eventually(results)
