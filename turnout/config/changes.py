"""What an operator must be told of a new config: whatever touches a baseline, or a model's evidence."""

from collections.abc import Iterator

from turnout.config.load import Config


def notable_changes(old: Config, new: Config) -> Iterator[str]:
    for name, model in new.models.items():
        if name in old.models and old.models[name].fingerprint != model.fingerprint:
            yield (
                f"{name} has another upstream_model or other params, so it is a new model: "
                "the old one's evidence is set aside, and it earns its traffic again"
            )
    unmoved: dict[str, list[str]] = {}
    for name, application in new.applications.items():
        if before := old.applications.get(name):
            if before.baseline != application.baseline:
                yield f"the baseline of {name} changes from {before.baseline} to {application.baseline}"
            else:
                for added in sorted(application.dearer - before.models.keys()):
                    unmoved.setdefault(added, []).append(f"{name} ({application.baseline})")
    for added, applications in unmoved.items():
        yield f"{added} is dearer than the baseline of {', '.join(applications)}, which does not change"
