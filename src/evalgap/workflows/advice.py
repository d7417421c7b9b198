"""The cheapest next step."""

from dataclasses import dataclass

import numpy as np

from evalgap.errors import quote
from evalgap.figures import counted, exact_percent, percent, round_up, upper_percent
from evalgap.readers.design import Design
from evalgap.stats.allocation import SAFE_FLOOR
from evalgap.stats.budget import MOST_LABELS, items_to_match, items_to_settle, labels_to_settle
from evalgap.stats.interval import Integers, binomial_upper
from evalgap.workflows.audit_report import Advice, LabelsSummary, Region, Verdict
from evalgap.workflows.bound import Bound
from evalgap.workflows.commands import sample_command
from evalgap.workflows.evidence import Evidence
from evalgap.workflows.label_evidence import known_to_differ, round_level
from evalgap.workflows.region_evidence import region_means

USUAL_SHEET = 400
# More than this is not offered as a way to settle anything.
MOST_LABELS_ADVISED = 100_000
MOST_ITEMS_PER_LABEL = 20


@dataclass(frozen=True)
class Adviser:
    evidence: Evidence
    headline: Bound
    verdict: Verdict | None
    labels: LabelsSummary | None
    max_risk: float | None
    level: float

    def advise(self, regions: tuple[Region, ...], offer_items: bool) -> Advice:
        if self.max_risk and self.verdict == "certified":
            return Advice(
                "monitor",
                "This holds while the model and the traffic stay as they are. To watch for a rise, "
                "keep labelling a random sample of traffic:",
                f"evalgap monitor LABELLED_STREAM --max-risk {exact_percent(self.max_risk)}",
                self._likely_rate,
            )
        if self.max_risk and self.verdict == "exceeded":
            return self._fix(regions, self.max_risk)
        if self.labels and self.headline.basis == "labels":
            if blank := self.labels.drawn - self.labels.labelled:
                text = (
                    f"Label the {counted(blank, 'row')} still blank or missing, and audit again. "
                    "Until then each counts as a failure in the upper limit."
                )
                return Advice("finish_sheet", text, None, self._likely_rate, blank)
            if self.evidence.design:
                return self._label_more(self.evidence.design)
        needed = {region.name: region.eval_items_needed for region in regions if offer_items}
        return self._label({name: items for name, items in needed.items() if items})

    def eval_items_needed(self) -> Integers | None:
        """By region, the items that would probably make the verdict `conditional`."""
        partition, limit, rate = self.evidence.partition, self.max_risk, self._likely_rate
        is_open = self.verdict == "undetermined" and self.headline.basis == "regions"
        labels = self._labels_needed(self.level) if is_open else None
        if not (partition and limit and labels and rate < limit):
            return None
        # A message is one item however often it is run, and more items without a passage are moot.
        if (search := partition.search) and (search.repeated_share or search.untested_boilerplate):
            return None
        sizes, means = partition.eval_counts, np.nan_to_num(region_means(partition, "high"))
        most = MOST_ITEMS_PER_LABEL * labels
        items = items_to_settle(sizes, means, rate, partition.sample, limit, self.level, most)
        if items is None or not partition.search:
            return items
        # A few items in a spot found in the text could be strays, and would not count.
        return np.maximum(items, items_to_match(sizes, partition.sample.shares, sizes.sum()))

    @property
    def _likely_rate(self) -> float:
        """The best guess, and a little more, since none seen does not mean none."""
        rates = self.evidence.evaluation.items["rate"].drop_nulls().to_numpy()
        estimate, size = self.headline.estimate, len(rates)
        if estimate is None:
            estimate = float(rates.mean()) if size else 0.0
        elif self.labels and self.headline.basis == "labels":
            size = self.labels.labelled
        return min(estimate + min(0.5 / (size + 1), (self.max_risk or 1) / 10), 1 - 1e-9)

    @property
    def _guess(self) -> str:
        source = (
            "as seen so far"
            if self.headline.basis in ("labels", "probe")
            else "as the eval suggests"
        )
        return f"If about {percent(self._likely_rate, digits=2)} fail, {source},"

    def _labels_needed(self, level: float) -> int | None:
        needed = self.max_risk and labels_to_settle(self._likely_rate, self.max_risk, level)
        return self._sheet_size(int(needed)) if needed and needed <= MOST_LABELS_ADVISED else None

    def _sheet_size(self, uniform_labels: int) -> int:
        """A draw that favours some rows has fewer of the rest, and their number sets the limit."""
        evidence, design = self.evidence, self.evidence.design
        blind_share = 0.0
        if evidence.partition:
            blind_share = evidence.partition.sample.shares[evidence.partition.blind].sum()
        uneven = evidence.columns.score or 0 < blind_share < 1 or (design and not design.is_uniform)
        return round_up(round(uniform_labels / SAFE_FLOOR) if uneven else uniform_labels)

    def _output(self, new_model: bool = False) -> str:
        """Prompts to run, where the traffic's replies are not of the model in question."""
        evidence, traffic = self.evidence, self.evidence.traffic
        if evidence.columns.unit == "conversation" or (traffic and not traffic.has("text")):
            return "sheet.csv"
        served_by_other = traffic and known_to_differ(evidence.evaluation.models, traffic.models)
        new_model |= bool(evidence.design and evidence.design.rerun)
        return "prompts.jsonl" if new_model or served_by_other else "sheet.csv"

    def _fix(self, regions: tuple[Region, ...], max_risk: float) -> Advice:
        def seen(region: Region) -> float:
            if self.headline.basis == "labels":
                return region.traffic_share * region.labelled_failures / max(region.labelled, 1)
            return region.traffic_share * (region.eval_rate or 0)

        worst = max(regions, key=seen, default=None)
        start = f", starting with {quote(worst.name)}" if worst and seen(worst) else ""
        rows = self._sheet_size(labels_to_settle(0, max_risk, self.level) or MOST_LABELS)
        text = (
            f"Fix the model{start}. Then {counted(rows, 'fresh label')} on the new model, if all "
            "clean, would probably certify it:"
        )
        command = sample_command(self.evidence, rows, self._output(new_model=True), max_risk)
        return Advice("fix_model", text, command, self._likely_rate, rows)

    def _label(self, eval_items: dict[str, int]) -> Advice:
        needed, traffic = self._labels_needed(self.level), self.evidence.traffic
        rows = needed or min(USUAL_SHEET, traffic.size if traffic else USUAL_SHEET)
        if traffic and needed and needed > traffic.size / traffic.longest_conversation:
            return self._collect(needed, traffic.size, traffic.longest_conversation)
        outcome = "that would probably settle it."
        if not needed:
            upper = binomial_upper(self._likely_rate * rows, rows, self.level)
            outcome = f"the upper limit would be near {upper_percent(float(upper))}. " + (
                "That rate is too near the limit to settle soon."
                if self.max_risk
                else "Add --max-risk for a verdict."
            )
        text = (
            f"Label {counted(rows, self.evidence.columns.unit)} of traffic. {self._guess} {outcome}"
        )
        if eval_items:
            text += f" Or add {_list_items(eval_items)}, for a conditional verdict at best."
        command = sample_command(self.evidence, rows, self._output(), self.max_risk)
        return Advice("label", text, command, self._likely_rate, rows, eval_items)

    def _label_more(self, design: Design) -> Advice:
        so_far = design.first_round * 2**design.doublings
        rows, longest = design.traffic.rows, design.traffic.longest_conversation
        total, outcome = 2 * so_far, "narrow the range"
        for doublings in range(design.doublings + 1, 60):
            needed = self._labels_needed(round_level(self.level, doublings))
            if needed is None:
                outcome += ", but it is too near the limit to settle soon" * bool(self.max_risk)
                break
            if needed <= min(design.first_round * 2**doublings, rows / longest):
                total, outcome = design.first_round * 2**doublings, "probably settle it"
                break
            if needed > rows / longest:
                return self._collect(self._labels_needed(self.level) or needed, rows, longest)
        if so_far >= rows:
            return self._collect(total, rows, longest)
        more = min(total, rows) - so_far
        text = f"Label {more:,} more. {self._guess} that would {outcome}."
        output = "prompts.jsonl" if design.rerun else "sheet.csv"
        command = sample_command(self.evidence, total - so_far, output, self.max_risk, extend=True)
        return Advice("label", text, command, self._likely_rate, more)

    def _collect(self, needed: int, rows: int, longest: int) -> Advice:
        worth = f"has only {counted(rows, 'row')}"
        if longest > 1:
            worth = (
                f"is worth only {rows // longest:,}, as a conversation can have {longest:,} turns "
                "(--unit conversation avoids that)"
            )
        text = (
            f"Collect more traffic. {self._guess} it takes about {counted(needed, 'fresh label')}, "
            f"and the file {worth}. Then:"
        )
        command = sample_command(self.evidence, needed, self._output(), self.max_risk)
        return Advice("collect_traffic", text, command, self._likely_rate, needed)


def _list_items(items: dict[str, int]) -> str:
    ranked = sorted(items.items(), key=lambda entry: -entry[1])
    listed = [f"{count:,} in {quote(name, 30)}" for name, count in ranked[:2]]
    if rest := ranked[2:]:
        listed.append(f"{sum(count for _, count in rest):,} in {counted(len(rest), 'more region')}")
    return f"{counted(sum(items.values()), 'eval item')} ({', '.join(listed)})"
