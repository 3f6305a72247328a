"""Small simulated worlds, in which nearly every answer is rated and updates are frequent."""

from benchmarks.world import Raters, World, raters

COPIERS, COMPLAINERS = Raters(1, 0, kind="copy_text"), Raters(0, 1, kind="downstream")


def lively(*intents, seed=0, **settings):
    """Each intent is the chances of a good answer from `large` and `small`, or with `medium` between them."""
    models = ("large", "small") if len(intents[0]) == 2 else ("large", "medium", "small")
    qualities = {f"intent-{at}": dict(zip(models, row, strict=True)) for at, row in enumerate(intents)}
    return World(qualities, seed, **({"users": raters(1), "per_update": 20} | settings))


def capable(model):
    return {"models": {model: {"capabilities": ["intent-0"]}}}


def share_after(world, requests, model="small"):
    world.run(requests)
    return world.run(100).share(model)
