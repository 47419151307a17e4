"""One self-contained HTML page. Plain strings are escaped wherever they go; `Markup` is not."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

_ASSETS = Path(__file__).with_name("assets")


@dataclass(frozen=True)
class Section:
    heading: str
    caption: str
    """What the reader should look for."""
    parts: Sequence[Markup]
    """Side by side, as far as they fit."""


@cache
def _environment() -> Environment:
    return Environment(
        loader=FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: object) -> Markup:
    return Markup(_environment().get_template(template).render(values))


def write_page(
    path: Path, title: str, sections: Sequence[Section], *, top: Markup | None = None
) -> None:
    """`top`, such as a `banner`, stands under the title. The page may load nothing from outside."""
    style, script = ((_ASSETS / name).read_text("utf-8") for name in ("page.css", "page.js"))
    page = render(
        "page.html",
        title=title,
        top=top,
        sections=sections,
        style=Markup(style),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=version("angioflow"),
    )
    path.write_text(page, encoding="utf-8")


def banner(headline: str, lines: Iterable[str] = (), *, tone: str = "note") -> Markup:
    """`tone` is pass, check, fail or note."""
    return render("banner.html", headline=headline, lines=list(lines), tone=tone)


def table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, folded_as: str | None = None
) -> Markup:
    """None shows as a dash. A long table can be folded away under a line of text."""
    return render("table.html", columns=columns, rows=list(rows), folded_as=folded_as)


def figure(content: Markup, caption: str) -> Markup:
    return Markup("<figure>{}<figcaption>{}</figcaption></figure>").format(content, caption)


def fold(summary: str, parts: Sequence[Markup], *, opened: bool) -> Markup:
    return Markup('<details{}><summary>{}</summary><div class="parts">{}</div></details>').format(
        " open" if opened else "", summary, Markup().join(parts)
    )


def wide(part: Markup) -> Markup:
    return Markup('<div class="wide">{}</div>').format(part)
