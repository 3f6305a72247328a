"""What in a valid config keeps an application from learning by audits."""

from turnout.config.application import Application


def audit_obstacle(application: Application) -> str | None:
    """With one, only feedback and warm starts can teach it anything."""
    judge, shadow_mode = application.judge, application.shadow_mode
    if not application.cheaper:
        return "no model is cheaper than the baseline"
    if not application.is_audited:
        return "audit.enabled is false"
    if judge is None:
        return "shadow_mode has no judge_model, and audit.enabled is false"
    if application.audit_budget_usd == 0:
        return "the audits' daily_budget_usd is 0"
    if shadow_mode.enabled and shadow_mode.sample_rate == 0:
        return "shadow_mode.sample_rate is 0"
    keys = application.settings.auth.api_keys
    own = [key for key in keys if key.application == application.name]
    lists = [key.models for key in own or keys if key.application in (None, application.name)]
    if not lists or None in lists:
        return None
    judged = [models for models in lists if models and judge in models]
    if not judged:
        return f"none of its keys may use the judge, {judge}"
    cheaper = {model.name for model in application.cheaper}
    if not any(application.baseline in models and cheaper.intersection(models) for models in judged):
        return "none of its keys may use the judge, the baseline and a cheaper model"
    return None
