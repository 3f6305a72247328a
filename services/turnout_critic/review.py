"""One review of an application's retained outcomes: train, distil, test, and say what is to be in force."""

from collections.abc import Callable, Iterable
from itertools import product

from msgspec.structs import replace

from turnout.config.application import Application
from turnout.domain.events import Outcome
from turnout.policy.chances import Policy
from turnout.policy.findings import Findings
from turnout.policy.snapshot import Snapshot
from turnout.state.critic_runs import Gate, Verdict
from turnout_critic.examples import Examples, Space, gather
from turnout_critic.gate import PASSING_SCORE, gate, passes, score
from turnout_critic.heads import Distiller, Heads
from turnout_critic.kinds import kinds

LEAST_RATINGS = 400
MAX_EPOCHS, PATIENCE = 30, 3
_SCALES = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0)


def review(
    outcomes: Iterable[Outcome],
    snapshot: Snapshot,
    earlier: Verdict | None,
    application: Application,
    now_ms: int,
    report: Callable[[str], None] = lambda _: None,
) -> Verdict:
    """`outcomes` come oldest first, and `snapshot` holds the bandit's current estimates."""
    models = sorted(application.models, key=lambda name: name != application.baseline)
    space, examples = gather(outcomes, Policy(snapshot, application), models)
    kept = Verdict(
        application=application.name, time_ms=now_ms, result="too_few_ratings", note="", ratings=len(examples)
    )
    if earlier and earlier.findings:
        kept = replace(kept, findings=earlier.findings, kinds=earlier.kinds)
    parts = examples.split() if len(examples) >= LEAST_RATINGS else ()
    if not parts or not all(map(len, parts)):
        note = f"{len(examples):,} ratings and verdicts are too few: training takes {LEAST_RATINGS}"
        return replace(kept, note=f"{note}, from many conversations")
    training, tuning, held_out = parts
    report(f"Training on {len(training):,} cases, tuning on {len(tuning):,}, holding out {len(held_out):,}")
    heads, parameters = _trained(space, training, tuning, report)
    corrections = heads.corrections(held_out)
    result = gate(held_out, corrections)
    kept = replace(kept, result="rejected", note=_in_words(result), gate=result, parameters=parameters)
    stand = kept.findings is not None and _still_hold(kept.findings, space, examples)
    is_bettered = (stand or not kept.findings) and held_out.errors(
        held_out.corrections
    ).mean() < result.critic_error
    if passes(result) and not is_bettered:
        findings = replace(heads.findings(space, f"critic-{now_ms}", now_ms), editions=application.editions)
        found = kinds(space, held_out, corrections, kept.kinds)
        return replace(kept, result="adopted", findings=findings, kinds=found)
    if stand:
        ending = "the earlier findings do better still" if passes(result) else "the earlier findings stay"
        return replace(kept, note=f"{kept.note}; {ending}")
    if passes(result):
        return replace(kept, note=f"{kept.note}; a warm start's findings do better still")
    ending = "the earlier findings no longer help, and are withdrawn" if kept.findings else "nothing changes"
    return replace(kept, note=f"{kept.note}; {ending}", findings=None, kinds=())


def _trained(
    space: Space, training: Examples, tuning: Examples, report: Callable[[str], None]
) -> tuple[Heads, int]:
    """The heads of the epoch, at the scale, that does best on the tuning set; and the network's size."""
    from turnout_critic.network import Training  # torch takes seconds to load, and most early runs end before

    distiller = Distiller(space, training)
    network = Training(distiller.inputs(), training)

    def error(heads: Heads) -> float:
        return float(tuning.errors(heads.corrections(tuning)).mean())

    tried: list[tuple[float, int, Heads]] = []
    for epoch, corrections in enumerate(network.epochs(MAX_EPOCHS), 1):
        distilled = distiller.heads(corrections)
        heads = min((distilled.scaled(*scales) for scales in product(_SCALES, _SCALES)), key=error)
        tried.append((error(heads), epoch, heads))
        report(f"Epoch {epoch}: error {tried[-1][0]:.5f}, against the bandit's {tuning.errors().mean():.5f}")
        if epoch - min(tried)[1] >= PATIENCE:
            break
    return min(tried)[2], network.parameters


def _still_hold(findings: Findings, space: Space, examples: Examples) -> bool:
    """Findings that passed the gate stay until the ratings that have come since speak against them."""
    since = examples[examples.time_ms > findings.time_ms]
    since = since[-len(examples) // 4 :]
    gains = since.errors() - since.errors(since.corrections)
    return findings.encoder == space.encoder and score(gains, since.conversation) >= 0


def _in_words(result: Gate) -> str:
    tested = f"on {result.ratings:,} later ratings and verdicts the critic"
    if passes(result):
        return f"{tested} cut the bandit's error by {1 - result.critic_error / result.bandit_error:.1%}"
    if result.score < PASSING_SCORE:
        return f"{tested} did not clearly beat the bandit"
    return f"{tested} beat the bandit, but did not clearly tell the models apart"
