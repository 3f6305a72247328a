"""What the chart gives gateways so that they can reach each cloud, and keeps from the other pods."""

import pytest

from tests.support.helm import Failed, render

CLOSED = {"networkPolicy": {"enabled": True, "egress": [{"ports": [{"port": 443}]}]}}
AZURE_LABEL = "azure.workload.identity/use"
PRICES = {"cost_per_1k_input": 1, "cost_per_1k_output": 1}


@pytest.mark.parametrize(
    ("cluster", "annotation", "agents"),
    [
        ("eks", "eks.amazonaws.com/role-arn", {("169.254.170.23/32", 80), ("fd00:ec2::23/128", 80)}),
        (
            "gke",
            "iam.gke.io/gcp-service-account",
            {("169.254.169.254/32", 80), ("169.254.169.254/32", 8080)}
            | {("169.254.169.252/32", 987), ("169.254.169.252/32", 988)},
        ),
        ("aks", "azure.workload.identity/client-id", set()),
    ],
)
def test_only_gateways_get_the_clusters_identity(cluster, annotation, agents):
    manifests = render(CLOSED | {"workloadIdentity": {"cluster": cluster, "annotations": {annotation: "me"}}})
    account, pods = manifests.one("ServiceAccount", "gateway")["metadata"], manifests.pods
    assert (account["name"], account["annotations"]) == ("turnout-gateway", {annotation: "me"})
    assert [name for name, pod in pods.items() if pod["spec"]["serviceAccountName"] == account["name"]] == [
        "gateway"
    ]
    labels = {name: pod["metadata"]["labels"] for name, pod in pods.items()}
    labelled = {name: own[AZURE_LABEL] for name, own in labels.items() if AZURE_LABEL in own}
    assert labelled == ({"gateway": "true"} if cluster == "aks" else {})

    opened = {
        (name, peer["ipBlock"]["cidr"], port["port"])
        for policy in manifests.all("NetworkPolicy")
        for name, own in labels.items()
        if policy["spec"]["podSelector"]["matchLabels"].items() <= own.items()
        for rule in policy["spec"]["egress"]
        for peer in rule.get("to", ())
        if "ipBlock" in peer
        for port in rule["ports"]
    }
    assert opened == {("gateway", *agent) for agent in agents}


def test_a_gateway_gets_tokens_for_other_clouds_and_the_key_of_each_deployment():
    deployments = [
        {"endpoint": "https://api.anthropic.com/v1/messages", "api_key_env": "ANTHROPIC_API_KEY"},
        {"endpoint": "https://bedrock-runtime.us-east-1.amazonaws.com/model/x/invoke", "auth": "aws"},
    ]
    identity = {"cluster": "gke", "existingServiceAccount": "ours", "tokens": {"aws": "sts.amazonaws.com"}}
    models = [{"name": "m", "deployments": deployments, **PRICES}]
    values = {"models": models, "providerSecret": "keys", "workloadIdentity": identity}
    manifests = render(values | {"networkPolicy": {"enabled": True}})
    spec = manifests.pods["gateway"]["spec"]
    (container,) = spec["containers"]
    assert (spec["serviceAccountName"], spec["automountServiceAccountToken"]) == ("ours", False)
    (volume,) = [each for each in spec["volumes"] if "projected" in each]
    token = {"path": "aws", "audience": "sts.amazonaws.com", "expirationSeconds": 3600}
    assert volume["projected"]["sources"] == [{"serviceAccountToken": token}]
    mount = {"name": volume["name"], "mountPath": "/var/run/secrets/turnout", "readOnly": True}
    assert mount in container["volumeMounts"]
    key = {"secretKeyRef": {"name": "keys", "key": "ANTHROPIC_API_KEY"}}
    assert {"name": "ANTHROPIC_API_KEY", "valueFrom": key} in container["env"]
    assert [policy["spec"]["policyTypes"] for policy in manifests.all("NetworkPolicy")] == [["Ingress"]]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"workloadIdentity": {"annotations": {"a": "b"}}}, "workloadIdentity.cluster"),
        ({"workloadIdentity": {"cluster": "aks"}}, "client-id"),
        ({"models": [{"name": "m", "deployments": [{"auth": "aws"}]}]}, "m needs an endpoint"),
        (
            {"models": [{"name": "m", "endpoint": "http://m", "headers": {"x-api-key": "written"}}]},
            "x-api-key",
        ),
    ],
)
def test_values_that_cannot_work_are_refused(values, words):
    with pytest.raises(Failed, match=words):
        render(values)
