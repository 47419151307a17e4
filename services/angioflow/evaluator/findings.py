"""All that one evaluation found, and what a reader must know before quoting it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from angioflow.evaluator.cases import Case, CaseResult, LeftOut, Legend
from angioflow.evaluator.measures import Agreement, Measured, agreements_of, measured_in
from angioflow.evaluator.metrics import METRICS, metric_columns
from angioflow.evaluator.request import EvaluationSettings
from angioflow.evaluator.scoring import is_partial
from angioflow.evaluator.summary import Comparison, Samples, comparisons_of, means_of, samples_of
from angioflow.evaluator.targets import Target, targets_of
from angioflow.records.scores import MEAN_OF_NAMED, MeanScore, Setting, TruthKind, measure_name
from angioflow.reporting.headline import headline


@dataclass(frozen=True)
class Findings:
    results: Sequence[CaseResult]
    legend: Legend
    settings: EvaluationSettings
    left_out: Sequence[LeftOut] = ()
    remarks: Sequence[str] = ()
    """The first of the notes."""
    with_files: Callable[[Case], Case] = lambda case: case
    """Fetches the files of a case that was scored elsewhere."""

    @property
    def models(self) -> list[str]:
        return list(self.legend.models)

    @property
    def truth_kinds(self) -> list[TruthKind]:
        return sorted({result.case.truth.kind for result in self.results})

    @property
    def measure(self) -> str:
        return measure_name(self.truth_kinds)

    @property
    def patients(self) -> list[str]:
        return list(dict.fromkeys(result.unit for result in self.results))

    def targets(self, *settings: Setting) -> list[Target]:
        targets = targets_of(self.legend.truth, self.settings.merge_sides)
        return [target for target in targets if target.setting in settings]

    @property
    def classes(self) -> list[Target]:
        return self.targets("artery_vein") or self.targets("binary")

    @property
    def plain(self) -> bool:
        """The truth is one structure, in full: there is nothing to tell apart but the models."""
        divided = self.targets("artery_vein", "named")
        return not divided and not is_partial(self.legend.truth, self.settings)

    @cached_property
    def samples(self) -> Samples:
        return samples_of(self.results)

    @cached_property
    def means(self) -> list[MeanScore]:
        return means_of(self.samples, self.legend.undertrained)

    @cached_property
    def headlines(self) -> list[str]:
        """Each model's main figure for each class, as sentences that can be quoted alone."""
        # Against a partial truth, Dice would count real vessels as false.
        metric = "mdc" if is_partial(self.legend.truth, self.settings) else "dice"
        wanted = {(t.setting, t.name, "all", metric) for t in self.targets("binary", "artery_vein")}
        if not is_partial(self.legend.truth, self.settings, "named"):
            wanted.add(("named", MEAN_OF_NAMED, "all", "dice"))
        named = all(result.case.patient for result in self.results)
        return [
            headline(mean, self.truth_kinds, patients_named=named)
            for model in self.models
            for mean in self.means
            if mean.model == model
            and (mean.setting, mean.structure, mean.scans, mean.metric) in wanted
        ]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """In one unit: the same distance in another would only cost every test some power."""
        columns = metric_columns(METRICS, self.settings.units[:1])
        tested = {cell: each for cell, each in self.samples.items() if cell.metric in columns}
        return comparisons_of(tested, self.models, self.legend.undertrained)

    @cached_property
    def measured(self) -> list[Measured]:
        return measured_in(self.results, self.models)

    @cached_property
    def agreements(self) -> list[Agreement]:
        return agreements_of(self.measured, self.legend.undertrained)

    @cached_property
    def notes(self) -> list[str]:
        notes = list(self.remarks)
        if self.legend.undertrained:
            notes.append(
                f"Undertrained: {', '.join(self.legend.undertrained)}. Scores from less than a "
                "full schedule do not show what a method can do, so no loss of theirs is tested."
            )
        if self.measure == "agreement":
            notes.append("The truth holds automatic labels: these scores are agreement with them.")
        if is_partial(self.legend.truth, self.settings):
            by_name = not is_partial(self.legend.truth, self.settings, "named")
            notes.append(
                "The truth is partial. A false positive may be a real vessel, so Dice, precision "
                "and the other scores that count them are marked (†) and gate nothing."
                + " Each named vessel is labelled in full, so scores by name hold."
                * by_name
            )
        if coarser := {m.model for m in self.means if m.caveat == "coarser_prediction"}:
            notes.append(
                f"The labels of {', '.join(sorted(coarser))} are coarser than the truth's. Where "
                "marked (*), a wider mask stands for the structure: only mDC, tSens and adHD are "
                "given, and they are upper bounds on how well it could be named."
            )
        structures = self.legend.truth.structures
        if len(structures) > 1 and (neither := [s.name for s in structures if not s.vessel]):
            notes.append(
                f"Counted as vessel, but as neither artery nor vein: {', '.join(neither)}. Put "
                "one of those two words into a label's name to class it."
            )
        if most := max(result.unsure_share for result in self.results):
            notes.append(
                f"On average {fmean(result.unsure_share for result in self.results):.1%} of the "
                f"true voxels, and at most {most:.1%}, are marked unsure and were not scored."
            )
        notes += self._notes_on_patients()
        phased = sum(result.contrast is not None for result in self.results)
        if 0 < phased < len(self.results):
            notes.append(f"Only {phased} of {len(self.results)} cases have a phase.")
        return notes

    def _notes_on_patients(self) -> Iterator[str]:
        if len(self.results) > 1 and any(not result.case.patient for result in self.results):
            shared = len(self.patients) < len(self.results)
            yield (
                "With no patient ids, cases were taken as independent"
                f"{', except those with the same truth' if shared else ''}. If a patient has "
                "several cases, intervals and p-values are too small: name patients in a manifest."
            )
        units: dict[str, str] = {}
        for result in self.results:
            if (first := units.setdefault(result.head, result.unit)) != result.unit:
                yield (
                    f"The patients {first} and {result.unit} have the same truth. If they are one "
                    "person, intervals and p-values are too small: give them one id."
                )
                return

    @property
    def case_notes(self) -> list[str]:
        return [f"{result.case.name}: {note}" for result in self.results for note in result.notes]
