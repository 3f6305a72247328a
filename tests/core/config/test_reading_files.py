import pytest

from turnout.config.load import load_config
from turnout.domain.errors import ConfigError

FILES = {
    "config.yaml": "rules_config_path: rules.yaml\nrouting:\n  quality_floor: 0.98\n",
    "models.yaml": (
        "models:\n"
        "  - name: small\n    cost_per_1k_input: 0.0001\n    cost_per_1k_output: 0.0002\n"
        "  - name: large\n    cost_per_1k_input: 0.01\n    cost_per_1k_output: 0.02\n"
    ),
    "rules.yaml": "- id: easy\n  condition: {contains_keywords: [退款, no, 404]}\n  action: {model: small}\n",
}


def load(folder, save=str.encode, env=None, **replaced):
    for name, text in FILES.items():
        (folder / name).write_bytes(save(replaced.get(name.removesuffix(".yaml"), text)))
    return load_config(folder / "config.yaml", env or {})


def test_defaults_are_the_documented_ones_and_paths_lie_beside_the_file(tmp_path):
    config = load(tmp_path, config="")
    settings = config.settings
    assert (
        config.applications["default"].baseline,
        settings.routing.quality_floor,
        settings.routing.holdout_rate,
    ) == (
        "large",
        0.995,
        0.02,
    )
    assert (settings.data_dir, settings.reports_dir) == (tmp_path / "data", tmp_path / "reports")
    assert (settings.evolution_agent.silent_period_sec, settings.rule_engine.rule_update_interval_sec) == (
        7200,
        30,
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("0.0001", "1e-4").replace("0.98", '"0.98"').encode(),
        lambda text: f"---\n# a note\n{text}\n\n".encode(),
    ],
    ids=["notepad", "powershell", "numbers", "comments"],
)
def test_files_as_people_save_them_read_as_clean_ones(tmp_path, save):
    config = load(tmp_path, save)
    assert config == load(tmp_path)
    assert config.rules[0].condition.contains_keywords == ("退款", "no", "404")


def test_variables_are_read_from_the_environment(tmp_path):
    config = load(tmp_path, env={"FLOOR": "0.9"}, config="routing:\n  quality_floor: ${FLOOR}\n")
    assert config.settings.routing.quality_floor == 0.9


def test_a_variable_needs_no_quotes_inside_braces_or_brackets(tmp_path):
    text = "auth: {admin_token: ${ADMIN}, api_keys: [{name: a, key: sk-${KEY}, budget: 5}]}"
    auth = load(tmp_path, env={"ADMIN": "a, b}", "KEY": "1"}, config=text).settings.auth
    assert auth.admin_token.get_secret_value() == "a, b}"
    assert (auth.api_keys[0].key.get_secret_value(), auth.api_keys[0].budget_usd) == ("sk-1", 5)


def test_digits_keep_their_spelling_as_text_and_their_value_as_numbers(tmp_path):
    config = load(
        tmp_path,
        config="rules_config_path: rules.yaml\nsecret: 0042\nrouting: {quality_floor: .90}\n"
        "server: {max_body_bytes: 1e+06, max_in_flight: 1_000}",
        rules="- {id: 01, condition: {contains_keywords: [007, 3.10, 0x1E, '${X}']}, action: {model: small}}",
    )
    settings, rule = config.settings, config.rules[0]
    assert (rule.id, rule.condition.contains_keywords) == ("01", ("007", "3.10", "0x1E", "${X}"))
    assert (settings.secret.get_secret_value(), settings.routing.quality_floor) == ("0042", 0.9)
    assert (settings.server.max_body_bytes, settings.server.max_in_flight) == (1_000_000, 1000)


def a_model(more):
    return f"- {{cost_per_1k_input: 1, cost_per_1k_output: 1, {more}}}"


def a_rule(condition):
    return f"- id: a\n  action: {{model: small}}\n  condition:\n    {condition}"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "config",
            "routing:\n  quality_flor: 1",
            "config.yaml, line 2: routing.quality_flor: .* 'quality_floor'",
        ),
        ("config", "routing: {quality_floor: 99.5}", "routing.quality_floor: .* less than or equal to 1"),
        ("config", "routing: {baseline_model: larg}", "baseline_model: no model is named 'larg'; .* 'large'"),
        ("config", "secret: ${UNSET}", "line 1: secret: the environment variable UNSET is not set"),
        ("config", "kafka: {bootstrap_servers: 'kafka:9092'}", "secret: is required with Kafka"),
        ("config", "data_dir: a\ndata_dir: b", "line 2: .*duplicate key"),
        ("config", "routing:\n\tquality_floor: 1", "config.yaml, line 2: holds a tab"),
        ("config", "data_dir:\xa0a\nreports_dir: b", "line 2: .* a plain space follows the colon"),
        ("config", "quality_floor: 0.9", "line 1: quality_floor: unknown key; it belongs under routing"),
        ("config", "routing: {quality_floor: 99%}", "quality_floor: should be a plain number"),
        ("config", "secret: ${SECRET:-dev}", "secret: write a variable as .* with no default"),
        ("models", a_model("name: a, supports: [tools, vison]"), "supports: .* did you mean 'vision'"),
        ("models", a_model("name: a, supports: [function_calling]"), "supports: .* did you mean 'tools'"),
        ("models", a_model("name: a, supports: [structured-output]"), "did you mean 'json_schema'"),
        ("models", a_model("name: a, supports: [streaming]"), "'streaming' is not known"),
        ("models", a_model("name: a, quirks: {short_call_id: true}"), "did you mean 'short_call_ids'"),
        ("models", a_model("name: a, quirks: {drop: [messages]}"), "no call can do without messages"),
        (
            "models",
            a_model("name: a, api_key_env: sk-123"),
            "api_key_env: should be the name of the variable",
        ),
        ("models", a_model("name: 通义"), "name: should be ASCII"),
        ("rules", a_rule("contains_keywords: refund, return"), "line 4: .* a list in brackets"),
        ("rules", a_rule("contains_keywords: [退款\N{FULLWIDTH COMMA}退货]"), "line 4: .* full-width comma"),
        ("rules", a_rule("contains_keywords: [true]"), "put it in quotes"),
        (
            "rules",
            a_rule("contains_keywords:"),
            "contains_keywords has no value, so every request would pass",
        ),
        ("config", "models_config_path: gone.yaml", "gone.yaml: No such file"),
        ("config", "#" * 2**20 + "\n", "larger than the limit"),
        (
            "models",
            "- name: a\n  cost_per_1k_input: 1",
            r"models.yaml, line 1: .*cost_per_1k_output: is required",
        ),
        (
            "models",
            "- {name: a, cost_per_1k_input: .nan, cost_per_1k_output: 1}",
            "cost_per_1k_input: .*finite",
        ),
        (
            "rules",
            "- {id: a, action: {model: smal}}",
            r"rules.yaml, line 1: .*unknown model 'smal'; .* 'small'",
        ),
        ("rules", "- {id: a, parent: a, action: {model: small}}", "the parents form a cycle: a -> a"),
        ("rules", "- {id: a, rate_limit: lots, action: {model: small}}", "should read like 100req/minute"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_place_and_mend(tmp_path, name, text, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, **{name: text})


def test_aliases_that_expand_without_end_are_refused(tmp_path):
    levels = "".join(f"l{n}: &l{n} [{f'*l{n - 1}, ' * 9}]\n" for n in range(1, 12))
    with pytest.raises(ConfigError, match="more than 200000 values"):
        load(tmp_path, config=f"l0: &l0 [x]\n{levels}")


def test_an_error_never_quotes_a_secret(tmp_path):
    for text in ('secret: "hunter2', "secret: hunter2\nsecret: hunter2", "auth: {api_keys: [hunter2]}"):
        with pytest.raises(ConfigError) as error:
            load(tmp_path, config=text)
        assert "hunter2" not in str(error.value)
