"""Reads one attribute of an ad, with no other ad in scope. A plain number, the usual case, skips the evaluator."""

from negotiator.matching.language.scalars import Value, literal_value
from negotiator.matching.single.evaluate import evaluate
from protocol.ad import Ad


def own_value(ad: Ad, name: str, now: int = 0) -> Value:
    text = ad.text(name)
    if text is None:
        return None
    number = literal_value(ad.text(text) or text)  # It may just name another, as SlotWeight names Cpus.
    return number if isinstance(number, int | float) else evaluate(f"MY.{name}", ad, None, now)
