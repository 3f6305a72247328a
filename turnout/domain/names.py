"""How names are compared, and how a misspelt one is answered."""

import difflib
from collections.abc import Iterable, Sequence


def likely_mend(word: str, known: Iterable[str]) -> str:
    """Ends an error about an unknown name with the closest known one, or else the choices."""
    names = list(known)
    return did_you_mean(word, names) or f"the choices are {', '.join(names[:20])}"


def did_you_mean(word: str, names: Sequence[str]) -> str | None:
    """None if no name is close."""
    if close := difflib.get_close_matches(word.lower(), [name.lower() for name in names], n=1):
        return f"did you mean {next(name for name in names if name.lower() == close[0])!r}?"
    return None


def label_key(label: str) -> str:
    """The form in which intents, capabilities and regions are compared: `Simple_QA` is `simple-qa`."""
    return label.strip().casefold().replace("_", "-").replace(" ", "-")
