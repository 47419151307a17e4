"""The report's sections on times, occlusions, names, the circle of Willis and diameters."""

import base64
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
from markupsafe import Markup
from PIL import Image

from angioflow.anatomy.circle import HYPOPLASTIC_MM
from angioflow.anatomy.circle_diagram import circle_diagram
from angioflow.anatomy.measure import Anatomy
from angioflow.anatomy.profile_plot import profile_plots
from angioflow.anatomy.views import movie_frames, surface_views
from angioflow.imaging.volume import Floats
from angioflow.records.anatomy import RESEARCH_ONLY, Vessel
from angioflow.records.label_sets import is_plain
from angioflow.records.labels import ARTERY
from angioflow.records.vessel_names import long_name
from angioflow.reporting.colours import colours_of, css, time_colours
from angioflow.reporting.page import Section, banner, figure, table, wide
from angioflow.reporting.slices import data_url

_UNKNOWN_COLOUR = (110, 110, 110)
_PLAIN_COLOURS = {"artery": (150, 110, 110), "vein": (85, 95, 120)}
_TIME_STEPS = 32
_SIDES = "From the front and from below, the patient's left is on the right."

Pictures = Mapping[str, Image.Image]
"""By a name such as `names_front`, which is also that of its PNG file."""


def anatomy_report(anatomy: Anatomy) -> tuple[list[Section], Pictures]:
    """The sections, with times first if there are any, and the still pictures in them."""
    sections: list[Section] = []
    pictures: dict[str, Image.Image] = {}

    def draw() -> None:
        if anatomy.filling and anatomy.peak_s is not None:
            sections.extend(_time_sections(anatomy, anatomy.peak_s, pictures))
        sections.append(_names_section(anatomy, pictures))

    with ThreadPoolExecutor(1) as pool:
        drawn = pool.submit(draw)
        plots = profile_plots(anatomy.measured)
    drawn.result()
    if anatomy.circle:
        caption = (
            "Seen from below. A link is drawn as wide as it is, and dashed if it was not found. "
            f"Under {HYPOPLASTIC_MM:g} mm it counts as hypoplastic. A link that is absent here may "
            "be too thin for the scan to show."
        )
        diagram = circle_diagram(anatomy.circle, anatomy.measured)
        sections.append(
            Section("Circle of Willis", caption, [figure(diagram, anatomy.circle.variant)])
        )
    if plots:
        caption = (
            "Along the longest path of each large artery. A dip between two wider stretches is a "
            f"stenosis, or a flaw in the labels: look at the scan there. {RESEARCH_ONLY}"
        )
        sections.append(Section("Diameter profiles", caption, plots))
    return sections, pictures


def _time_sections(
    anatomy: Anatomy, peak_s: Floats, pictures: dict[str, Image.Image]
) -> list[Section]:
    assert anatomy.filling
    named, what = anatomy.named, "arrival"
    times_s, artery = np.empty(len(peak_s)), named.kinds == ARTERY
    for kind in filter(np.any, (artery, ~artery)):
        times_s[kind] = anatomy.filling.arrivals_s(kind)
    if np.isnan(times_s).mean() > 0.5:
        what, times_s = "peak", np.where(peak_s > 0, peak_s, np.nan)
    parts, known_s = [], times_s[~np.isnan(times_s)]
    if len(known_s):
        first_s, last_s = np.quantile(known_s, [0.01, 0.99]) + np.array([0, 0.01])
        step = ((times_s - first_s) / (last_s - first_s) * _TIME_STEPS).clip(0, _TIME_STEPS - 1)
        palette = np.array([*time_colours(_TIME_STEPS), _UNKNOWN_COLOUR], np.uint8)
        colours = palette[np.nan_to_num(step, nan=_TIME_STEPS).astype(int)]
        for stem, shown in (("arteries", artery), ("vessels", np.ones_like(artery))):
            views = surface_views(named.voxels[shown], colours[shown]) if shown.any() else {}
            pictures |= {f"{what}_{stem}_{view}": picture for view, picture in views.items()}
            parts += _figures(views, f"{what.capitalize()} time of the {stem}")
        parts.insert(0, wide(_time_scale(first_s, last_s)))
    messages = [occlusion.message for occlusion in anatomy.occlusions]
    if messages:
        parts.insert(0, wide(banner("An artery stops or fills late", messages, tone="check")))
    elif named.frame:
        parts.append(
            wide(banner("No large artery was found to stop or fill late", [RESEARCH_ONLY]))
        )
    frames, shown_ms = movie_frames(anatomy.filling)
    movie = BytesIO()
    frames[0].save(
        movie, "webp", save_all=True, append_images=frames[1:], duration=shown_ms, method=0
    )
    playing = Markup('<img class="movie" alt="Movie" src="data:image/webp;base64,{}">')
    return [
        Section(
            f"{what.capitalize()} time",
            f"Arteries should fill at about the same time on both sides, and veins later. {_SIDES}",
            parts,
        ),
        Section(
            "Bone-free movie",
            "The brightest enhancement in the labelled vessels, frame by frame.",
            [playing.format(base64.b64encode(movie.getvalue()).decode())],
        ),
    ]


def _time_scale(first_s: float, last_s: float) -> Markup:
    ramp = ", ".join(map(css, time_colours(_TIME_STEPS)))
    return Markup(
        '{:.1f} s <span style="display: inline-block; width: 280px; height: 12px; '
        'background: linear-gradient(to right, {})"></span> {:.1f} s after the first frame'
    ).format(first_s, ramp, last_s)


def _figures(views: Pictures, what: str) -> list[Markup]:
    image = Markup('<img alt="{0}" width="400" src="{1}">')
    return [
        figure(image.format(caption, data_url(picture, "jpeg", quality=88)), caption)
        for view, picture in views.items()
        if (caption := f"{what}, from {'below' if view == 'below' else f'the {view}'}")
    ]


def _names_section(anatomy: Anatomy, pictures: dict[str, Image.Image]) -> Section:
    named, colours = anatomy.named, colours_of(anatomy.label_set)
    structures = anatomy.label_set.structures
    colours |= {s.value: _PLAIN_COLOURS[s.vessel] for s in structures if is_plain(s) and s.vessel}
    parts = [wide(banner("Notes", anatomy.notes))] if anatomy.notes else []
    # Unnamed veins lie all over the brain, and would hide what has a name.
    hidden = [
        s.value for s in structures if is_plain(s) and s.vessel == "vein" and anatomy.measured
    ]
    if (shown := ~np.isin(named.values, hidden)).any():
        palette = np.zeros((max(colours) + 1, 3), np.uint8)
        palette[list(colours)] = list(colours.values())
        views = surface_views(named.voxels[shown], palette[named.values[shown]])
        pictures |= {f"names_{view}": picture for view, picture in views.items()}
        parts += _figures(views, "Named vessels")
    swatches = {s.name: css(colours[s.value]) for s in structures}
    present = [vessel for vessel in anatomy.vessels if vessel.status == "present"]
    if present:
        parts.append(wide(_vessel_table(present, swatches, dynamic=anatomy.peak_s is not None)))
    for title, names in (("Absent", anatomy.absent), ("Not covered", anatomy.not_covered)):
        if names and present:
            parts.append(wide(Markup("<p><b>{}:</b> {}</p>").format(title, ", ".join(names))))
    caption = (
        f"Arteries without a name are grey. {_SIDES} A diameter in brackets is too thin for this "
        "scan to measure. A delay is after the same vessel on the other side."
    )
    return Section("Named vessels", caption, parts)


def _vessel_table(
    vessels: Sequence[Vessel], swatches: Mapping[str, str], *, dynamic: bool
) -> Markup:
    columns = {
        "length, mm": ("length_mm", "{:.0f}"),
        "volume, ml": ("volume_ml", "{:.2f}"),
        "diameter, mm": ("diameter_mm", "{:.1f}"),
        "least, mm": ("min_diameter_mm", "{:.1f}"),
        "least at, mm": ("min_diameter_at_mm", "{:.0f}"),
        "stenosis": ("stenosis_percent", "{:.0f}%"),
        "tortuosity": ("tortuosity", "{:.2f}"),
    }
    if dynamic:
        columns["arrival, s"] = ("arrival_time_s", "{:.1f}")
        columns["peak, s"] = ("peak_time_s", "{:.1f}")
        columns["peak delay, s"] = ("peak_delay_s", "{:+z.1f}")
    columns["confidence"] = ("confidence", "{:.2f}")

    def cell(vessel: Vessel, field: str, form: str) -> str | None:
        text = None if (value := getattr(vessel, field)) is None else form.format(value)
        return f"({text})" if vessel.too_thin and field.endswith("diameter_mm") else text

    name = Markup('<span style="color: {}">●</span>&nbsp;<nobr title="{}">{}</nobr>')
    rows = [
        [
            name.format(swatches[vessel.vessel], long_name(vessel.vessel), vessel.vessel),
            *(cell(vessel, *column) for column in columns.values()),
        ]
        for vessel in vessels
    ]
    return table(["vessel", *columns], rows)
