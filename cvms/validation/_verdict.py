"""From scores and p-values to a finding, and from a finding to words."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from textwrap import fill
from typing import TypeAlias

import numpy as np

from cvms._caution import Caution
from cvms._description import counted
from cvms.strategies import Rule, Significance, Tiers, standard_error
from cvms.validation._design import LEVEL, Options, PValues
from cvms.validation._neighbours import SCALES, PictureReading

Range: TypeAlias = tuple[int, int | None]

_MIN_GAIN = 0.02  # as a share of the best score
# These were set by simulation; benchmarks/dimension.py measures them on other runs.
_NEARLY = 0.85  # of a score, at which a simpler model does about as well
_HIDDEN = 3.0  # noise can hide a gain of this times the unexplained share per object
_FAITHFUL, _ROUGH = 0.1, 0.2  # Clarke (1993) trusts a stress-1 below, distrusts above
_HELD_OUT = {
    "objects": "the ranks of held-out rows' neighbours",
    "columns": "the neighbours' ranks in held-out columns",
    "individuals": "held-out counts",
}
_GOOD = "it is good enough to publish"
_WHOLES = {  # of which a picture of a table keeps a share
    "objects": "the table's order of neighbours",
    "columns": "the table's repeatable structure",
}
_STRUCTURES = {  # what can stand in for a map: its `structure_`, and its description
    "tree": ("tree", "a tree or clusters: groups of objects, perhaps within groups"),
    "column": ("tree", "clusters, but only along one column"),
    "remoteness": (
        "remoteness",
        "only remoteness: some objects are far from all others, some near",
    ),
    "margins only": (
        "remoteness",
        "only remoteness: rare categories are far from all others",
    ),
    "totals": (
        "remoteness",
        "only the rows' totals: some have more of everything, as from size or effort",
    ),
}


@dataclass(frozen=True)
class Parsimony(Rule):
    """`Significance`, asking only for a gain that matters: the validator's "auto".

    A spare dimension already costs held-out fit, so a test of significance on top of
    that would mostly lose true ones.
    """

    rounding: float = 0.0  # what even a perfect order loses by its coarse classes

    def margin(self, tiers: Tiers) -> float:
        """Return the least gain that matters: 2% of the best score, or all it lacks."""
        best = float(np.clip(tiers.means.max(), 0, 1))
        lacking = max(1 - self.rounding - best, _MIN_GAIN * self.rounding)
        return min(_MIN_GAIN * best, lacking)

    def choose(self, tiers: Tiers) -> tuple[int, str]:
        """Return the last tier that gains enough over every simpler one."""
        gain = self.margin(tiers)
        choice, _ = Significance(0.5, guard=False, min_gain=gain).choose(tiers)
        margin = f"by more than {gain:.2g}"
        if choice == 0:
            return 0, f"No larger map beats all the smaller ones {margin}."
        return choice, f"It is the largest map that beats all smaller ones {margin}."


@dataclass(frozen=True)
class Fits:
    """The held-out scores from which a structure and its dimension are read."""

    tiers: Tiers  # by number of dimensions, if the maps state theirs
    chosen: int  # a tier
    margin: float
    unexplained: float = 0.0  # the share of the variance, for each object
    beats_chance: bool = True
    baselines: Mapping[str, float] = field(default_factory=dict)  # that beat chance
    most: float = np.inf  # dimensions that the data can have
    basis: str = ""  # where the scores come from, if not from the candidates

    @property
    def tried(self) -> tuple[int, ...]:
        """Each tier's number of dimensions; none if they are not known."""
        sizes = self.tiers.table.complexity
        if sizes is None or not np.isfinite(sizes).all():
            return ()
        return tuple(sizes[self.tiers.candidates].astype(int).tolist())


@dataclass(frozen=True)
class Finding:
    """What the data support."""

    kind: str = "none"  # "map", "none" or a key of `_STRUCTURES`
    dimensions: Range | None = None
    kept: float | None = None  # by a plane, of the best score

    @property
    def structure(self) -> str:
        """One of "map", "tree", "remoteness" and "none"."""
        return _STRUCTURES.get(self.kind, (self.kind,))[0]


def find(fits: Fits, tests: PValues) -> Finding:
    """Weigh the chosen map against chance, the baselines and maps of other sizes."""
    means, tried = fits.tiers.means, fits.tried
    planes = [score for score, size in zip(means, tried, strict=False) if size <= 2]
    comparable = planes and len(means) > 1 and means.max() > 0
    kept = max(*planes, 0.0) / means.max() if comparable else None
    # A tree cannot predict a held-out pair of nearest neighbours, so it need only come
    # near the map. Among correlations any one factor gives it that.
    share = 1.0 if tests.of_correlations else _NEARLY
    passed = tests.pvalue <= LEVEL
    rival = _rival(fits.baselines, means[fits.chosen] if passed else 0.0, share)
    if passed and (fits.beats_chance or rival == "tree"):
        if rival:
            return Finding(rival, kept=kept)
        return Finding("map", _not_ruled_out(fits) if tried else (1, None), kept)
    # Without a test's support, remoteness must explain most of the variance.
    is_remote = rival != "tree" and fits.baselines.get(rival, 0) > 0.5
    if is_remote and (tests.agreement or 0) <= LEVEL:
        return Finding(rival, kept=kept)
    return Finding("none" if passed else tests.lesser or "none", kept=kept)


def _rival(baselines: Mapping[str, float], ours: float, share: float) -> str:
    """Name the baseline that reaches a `share` of the map's score, `ours`."""
    scores = dict(baselines)
    if (floor := scores.get("remoteness", 0)) > 0.5:
        # A far outlier is most of the variance, and every model of it scores high. The
        # others are then judged on what remoteness leaves.
        ours, tree = (
            (x - floor) / (1 - floor or 1) for x in (ours, scores.get("tree", 0))
        )
        if max(ours, tree) <= 1 - _NEARLY:
            return "remoteness"
        scores = {"tree": tree}
    best = max(scores, key=scores.__getitem__, default="")
    return best if best and scores[best] >= share * ours else ""


def _not_ruled_out(fits: Fits) -> Range:
    """Return the fewest and the most dimensions that may be the true number.

    A smaller map is ruled out if it loses the margin by half a standard error, and a
    larger one if it misses it by a whole one. Fitting a dimension to noise costs
    held-out fit, which can hide a true gain, so the next map is given some benefit.
    """
    tiers, chosen, tried = fits.tiers, fits.chosen, fits.tried
    differences = tiers.scores - tiers.scores[chosen]
    gains = differences.mean(axis=1)
    errors = np.nan_to_num(standard_error(differences, tiers.correction()))
    gains[chosen + 1 : chosen + 2] += _HIDDEN * fits.unexplained
    low = np.flatnonzero(gains + errors / 2 >= -fits.margin).min(initial=chosen)
    high = np.flatnonzero(gains + errors > fits.margin).max(initial=chosen)
    may_be_more = high == len(tried) - 1 and tried[high] < fits.most
    return tried[low] if low else 1, None if may_be_more else tried[high]


def _joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


@dataclass(frozen=True)
class Verdict:
    """All that there is to say about a validation."""

    finding: Finding
    fits: Fits
    tests: PValues
    options: Options
    unit: str  # what was held out
    size: int | None  # of the chosen map
    score: float
    chance: float
    ceiling: float | None
    stress: (
        float | None
    )  # of the map in a plane: None if none was tried, NaN if unfitted
    cautions: Sequence[Caution]
    reading: PictureReading | None = None  # of a picture of a table

    def text(self) -> str:
        """Return the finding, what was tested, and any cautions, in wrapped lines."""
        parts = [self._claim(), self._test(), self._subjects(), self._picture()]
        text = " ".join(
            map(str, filter(None, [*parts, self._scales(), *self.cautions]))
        )
        text = re.sub(r"\bp ([=≤]) ", "p\0\\1\0", text)  # no line may end inside that
        return fill(text, 84, break_on_hyphens=False).replace("\0", " ")

    def _p(self, pvalue: float) -> str:
        """Write "p = 0.02", or "p ≤ 0.001" if the permutations can show no less."""
        lowest = pvalue <= 1 / (self.options.n_permutations + 1)
        return f"p {'≤' if lowest else '='} {pvalue:.2g}"

    def _claim(self) -> str:
        kind, fits = self.finding.kind, self.fits
        held_out = _HELD_OUT.get(self.unit, f"held-out {self.unit}")
        ours = f"map in {counted(self.size, 'dimension')}" if self.size else "map"
        score = (
            f"The {ours} explains {self.score:.0%} of the variance of {held_out} "
            f"(E-bar-squared; {self.chance:.0%} by chance)."
        )
        if kind == "none":
            untested = not self.options.can_test and self.tests.pvalue > LEVEL
            doubt = "were too few shuffles to test for" if untested else ""
            return f"There {doubt or 'is no clear evidence of'} a map. {score}"
        if kind == "map":
            return f"{self._dimensions()} {score}"
        shown = f"The data show {_STRUCTURES[kind][1]}."
        if kind not in fits.baselines or fits.basis:
            return f"{shown} So do not interpret the map's dimensions."
        return (
            f"{shown} That explains {fits.baselines[kind]:.0%} of the variance of "
            f"{held_out}, and the {ours} {self.score:.0%}, so do not interpret the "
            "map's dimensions."
        )

    def _dimensions(self) -> str:
        assert self.finding.dimensions is not None
        (low, high), tried = self.finding.dimensions, self.fits.tried
        if len(tried) < 2 and high is None:
            return "There is a map, but only one number of dimensions was tried."
        data = f"By {self.fits.basis}, the data" if self.fits.basis else "The data"
        if low == high:
            others = f", of {tried[0]} to {tried[-1]} tried" if len(tried) > 1 else ""
            return f"{data} support {counted(low, 'dimension')}{others}."
        if high is None:
            least = f"need at least {low}" if low > 1 else "do not settle the number of"
            return f"{data} {least} dimensions; {tried[-1]} was the most tried."
        joint = "or" if high == low + 1 else "to"
        return f"{data} allow {low} {joint} {high} dimensions, and cannot say which."

    def _test(self) -> str:
        pvalue, null = self.tests.pvalue, self.tests.null
        if self.options.method == "beta":
            return (
                f"The Beta mixture gives p = {pvalue:.2g}. That is often far too "
                "small, since it takes the pairs as independent."
            )
        if pvalue <= LEVEL:
            return f"The data have more structure than {null} ({self._p(pvalue)})."
        if not self.options.can_test:
            return ""
        return f"A map fits the data little better than {null} ({self._p(pvalue)})."

    def _subjects(self) -> str:
        agreement, ceiling = self.tests.agreement, self.ceiling or 0.0
        if agreement is None or not self.options.can_test:
            return ""
        if agreement > LEVEL:
            return f"The subjects do not clearly agree ({self._p(agreement)})."
        agree = f"The subjects agree with each other ({self._p(agreement)})"
        if self.finding.kind == "none":
            return f"{agree}, but perhaps only on single pairs, and not on a map."
        text = f"{agree}, enough to explain {ceiling:.0%} at best (the noise ceiling)."
        if self.score > 1.05 * ceiling:
            text += " The rest of the score is peculiar to these subjects."
        return text

    def _picture(self) -> str:
        kept, stress, facts = self.finding.kept, self.stress, []
        if stress is None:
            return "No 2-D picture was tried."
        if kept is not None:
            whole = _WHOLES.get(self.unit, "what the best map predicts")
            facts.append(f"keeps {kept:.0%} of {whole}")
        if stress == stress:
            facts.append(f"has a stress-1 of {stress:.2f}")
        if self.finding.structure not in ("map", "tree"):
            advice = "do not publish it as a map"
        elif self.reading and (stress <= _FAITHFUL or (kept or 0) >= _NEARLY):
            advice = _GOOD  # stress would fault t-SNE, and the share counts fine detail
        elif kept is not None and kept < 0.5:
            advice = "it hides too much to publish alone"
        elif stress > _ROUGH or (kept is not None and kept < _NEARLY):
            advice = "publish it only as a rough summary"
        else:
            advice = _GOOD
        return f"The 2-D picture {' and '.join(facts)}: {advice}." if facts else ""

    def _scales(self) -> str:
        if not self.reading or self.finding.structure not in ("map", "tree"):
            return ""
        readable, repeatable = (
            self.reading.scales[name].to_numpy() for name in ("readable", "repeatable")
        )
        sentences = {
            "Its {} can be read.": readable,
            "Do not read its {}, which it distorts.": repeatable & ~readable,
            "Do not read its {}, which held-out data do not bear out.": ~repeatable,
        }
        text = " ".join(
            words.format(_joined([*compress(SCALES, which)]))
            for words, which in sentences.items()
            if which.any()
        )
        return (
            text
            if self.size in (None, 1, 2)
            else f"The chosen map has {self.size} dimensions. {text}"
        )
