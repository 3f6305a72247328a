"""Reads the files together, and checks what each says about the others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from turnout.config.catalog import Model, ModelsFile
from turnout.config.cost import CostRates
from turnout.config.document import Document, Location
from turnout.config.rules import Rule, RulesFile, rule_faults
from turnout.config.settings import Settings
from turnout.domain.errors import ConfigError
from turnout.domain.names import likely_mend


@dataclass(frozen=True)
class Files:
    """Where a config came from, as it was written."""

    path: Path
    changed_ms: int
    """When the newest of the files was last changed or put in place."""
    settings: Document
    models: Document


@dataclass(frozen=True)
class Config:
    settings: Settings
    catalog: Mapping[str, Model]
    """Every model by name, embedding models included."""
    rules: tuple[Rule, ...] = ()
    cost: CostRates = field(default_factory=CostRates)
    files: Files | None = field(default=None, repr=False, compare=False)

    @cached_property
    def models(self) -> Mapping[str, Model]:
        """The chat models: those among which Turnout chooses."""
        return {name: model for name, model in self.catalog.items() if model.api != "embeddings"}

    @cached_property
    def baseline(self) -> str:
        dearest = max(self.models.values(), key=lambda model: model.price_per_1k)
        return self.settings.routing.baseline_model or dearest.name

    @cached_property
    def strength(self) -> Mapping[str, int]:
        """Each model's rank, the strongest highest: by declared strength if all declare it, else by price."""
        declared = all(model.reasoning_strength is not None for model in self.models.values())

        def order(model: Model) -> tuple[float, ...]:
            is_baseline = model.name == self.baseline
            if declared:
                return (
                    model.reasoning_strength or 0,
                    model.knowledge_breadth or 0,
                    is_baseline,
                    model.price_per_1k,
                )
            return model.price_per_1k, is_baseline

        return {model.name: rank for rank, model in enumerate(sorted(self.models.values(), key=order))}


def load_config(path: Path, env: Mapping[str, str]) -> Config:
    """Reads `config.yaml` and the files that it names, or raises `ConfigError`."""
    document = Document.read(path)
    settings = document.validate(Settings, env, path.parent)
    rules = Document.read(settings.rules_config_path) if settings.rules_config_path else Document("rules", [])
    models = Document.read(settings.models_config_path)
    config = assemble(settings, document, models, rules, env)
    usual = path.with_name("cost-config.yaml")
    cost_path = settings.cost_config_path or (usual if usual.exists() else None)
    cost = Document.read(cost_path).validate(CostRates, env) if cost_path else CostRates()
    paths = (path, settings.models_config_path, settings.rules_config_path, cost_path)
    changed_sec = max(max(file.st_mtime, file.st_ctime) for file in map(Path.stat, filter(None, paths)))
    return replace(config, cost=cost, files=Files(path, int(changed_sec * 1000), document, models))


def assemble(
    settings: Settings, source: Document, models: Document, rules: Document, env: Mapping[str, str]
) -> Config:
    """Joins settings, which were read from `source`, with the models and the rules."""
    catalog = read_catalog(models, env)
    rules = rules.under("rules")
    config = Config(settings, catalog, rules.validate(RulesFile).rules)
    for at, problem in _settings_faults(config):
        raise source.error(at, problem)
    for at, problem in rule_faults(config.rules, config.models):
        raise rules.error(("rules", *at), problem)
    return config


def require_callable(config: Config, env: Mapping[str, str]) -> None:
    """Raises `ConfigError` unless every model has an endpoint, and its key is in the environment."""
    for model in config.catalog.values():
        place = f"{config.settings.models_config_path}: model {model.name}"
        if model.endpoint is None:
            raise ConfigError(f"{place}: endpoint: is required; give a URL such as http://127.0.0.1:8080/v1")
        if model.api_key_env and not env.get(model.api_key_env, "").strip():
            problem = f"the environment variable {model.api_key_env} is not set; export it"
            raise ConfigError(f"{place}: api_key_env: {problem}")


def read_catalog(document: Document, env: Mapping[str, str]) -> dict[str, Model]:
    document = document.under("models")
    catalog: dict[str, Model] = {}
    for index, model in enumerate(document.validate(ModelsFile, env).models):
        if model.name in catalog:
            raise document.error(("models", index, "name"), f"two models are named {model.name!r}")
        catalog[model.name] = model
    if all(model.api == "embeddings" for model in catalog.values()):
        raise document.error(("models",), "needs at least one chat model")
    return catalog


def _settings_faults(config: Config) -> Iterator[tuple[Location, str]]:
    settings = config.settings
    named: list[tuple[Location, str, list[str]]] = [
        (("routing", "baseline_model"), config.baseline, [*config.models])
    ]
    if judge := settings.shadow_mode.judge_model:
        named.append((("shadow_mode", "judge_model"), judge, [*config.models]))
    for alias, name in settings.routing.aliases.items():
        named.append((("routing", "aliases", alias), name, ["auto", *config.catalog]))
    for index, key in enumerate(settings.auth.api_keys):
        named += [
            (("auth", "api_keys", index, "models"), name, [*config.catalog]) for name in key.models or ()
        ]
    if light := settings.semantics.classifier_model:
        named.append((("semantics", "classifier_model"), light, [*config.models]))
    for at, name, known in named:
        if name not in known:
            yield at, f"no model is named {name!r}; {likely_mend(name, known)}"
    if settings.kafka.bootstrap_servers and settings.secret is None:
        yield ("secret",), "is required with Kafka; give every gateway and worker the same long random text"
    if settings.evolution_agent.feedback_source == "kafka" and not settings.kafka.bootstrap_servers:
        yield ("evolution_agent", "feedback_source"), "is kafka, so set kafka.bootstrap_servers"
