"""How the page's tables write numbers."""

from markupsafe import Markup


def number(value: float, sign: str = "") -> str:
    return f"{value:{sign}.{3 if abs(value) < 10 else 1}f}"


def span(low: float | None, high: float | None, sign: str = "") -> str | None:
    return None if low is None or high is None else f"{number(low, sign)} to {number(high, sign)}"


def stacked(first: str, below: str | None) -> Markup:
    second = Markup("<br><small>{}</small>").format(below) if below else ""
    return Markup('<span style="white-space: nowrap">{}{}</span>').format(first, second)
