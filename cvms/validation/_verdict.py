"""What the scores support, and the plain words for it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import fill
from typing import TypeAlias

import numpy as np

from cvms._description import counted
from cvms.scaling import COLLAPSE
from cvms.search import SearchResults, split_overlap
from cvms.strategies import Plan, Rule, ScoreTable, Significance, Tiers
from cvms.validation._design import Design, Split
from cvms.validation._scores import Scores

Range: TypeAlias = tuple[int, int | None]

LEVEL = 0.05
MIN_GAIN = 0.02  # as a share of the best score
_FEW_OBJECTS = 20  # with fewer, a noisy map often fails the test
# These were set by simulation; benchmarks/dimension.py measures them on other runs.
_NEARLY = 0.85  # of the map's score, at which the simpler rival wins
_DOUBT_FEWER, _DOUBT_MORE = 0.5, 1.0  # standard errors
_HIDDEN = (
    3.0  # times the unexplained share, over the objects: a gain that noise can hide
)
_PLAIN = 0.001  # a rival's p-value that needs no map to be found
_RIVALS = {
    "tree": "a tree or clusters: groups of objects, perhaps within larger groups",
    "remoteness": "remoteness: some objects are far from all others, and some near",
    "margins": "rarity: these distances mostly say how few are in each category",
}


@dataclass(frozen=True)
class Parsimony(Rule):
    """`Significance`, asking only for a gain that matters: the validator's "auto".

    A spare dimension already costs held-out fit, so a test of significance on top of
    that would mostly lose true ones.
    """

    def choose(self, tiers: Tiers) -> tuple[int, str]:
        """Return the last tier that gains enough over every simpler one."""
        gain = _min_gain(tiers)
        choice, _ = Significance(0.5, guard=False, min_gain=gain).choose(tiers)
        margin = f"by a gain that matters (over {gain:.2g})"
        if choice == 0:
            return 0, f"No larger map beats all the smaller ones {margin}."
        return choice, f"It is the largest map that beats all smaller ones {margin}."


def _min_gain(tiers: Tiers) -> float:
    """Return the gain that matters; in precise data, so does halving the error."""
    best = float(np.clip(tiers.means.max(), 0, 1))
    return min(MIN_GAIN * best, 1 - best)


@dataclass(frozen=True)
class Finding:
    """The structure that the scores support, and the dimensions not ruled out."""

    structure: str = "none"
    dimensions: Range | None = None
    tried: tuple[int, ...] = ()
    rival_score: float = np.nan  # if a rival won
    basis: str = ""  # how the dimensions were found, if not by the candidates


def find(
    design: Design,
    scores: Scores,
    chosen: int,
    sizes: np.ndarray | None,
    mappable: bool,
) -> Finding:
    """Weigh the chosen map against its rivals, chance, and maps of other `sizes`."""
    table, row = scores.table(sizes), scores.maps[chosen]
    means = {
        name: table.balanced(r.scores[None]).mean() for name, r in scores.rivals.items()
    }
    if name := max(means, key=means.__getitem__, default=None):
        real = scores.rivals[name].pvalue <= (LEVEL if mappable else _PLAIN)
        # A far outlier is most of the variance, and every account of it scores high.
        # They are then compared on what remoteness leaves.
        remote = means.get("remoteness", 0.0)
        base = remote if remote > 0.5 else 0.0
        if real and means[name] - base >= _NEARLY * (
            table.balanced()[chosen].mean() - base
        ):
            structure = "tree" if name == "tree" else "remoteness"
            return Finding(structure, rival_score=means[name])
    if not mappable or row.pvalue > LEVEL:
        return Finding()
    if sizes is None or not np.isfinite(sizes).all():
        return Finding("map", (1, None))
    tiers = Tiers(table)
    tried = sizes[tiers.candidates].astype(int)
    hidden = _HIDDEN * row.unexplained / design.n_objects
    low, high = tried[_not_ruled_out(tiers, tried.searchsorted(sizes[chosen]), hidden)]
    low = 1 if low == tried[0] else int(low)
    high = None if tried[-1] == high < design.most_dimensions else int(high)
    return Finding("map", (low, high), tuple(tried.tolist()))


def _not_ruled_out(tiers: Tiers, chosen: int, hidden: float) -> list[int]:
    """Return the first and the last tier that may be the true one.

    A smaller one is ruled out if it clearly loses a gain that matters, and a larger one
    if it clearly brings none. Fitting a dimension to noise costs held-out fit, which
    can hide a true gain, so the next tier is given the benefit of `hidden`.
    """
    differences, gain = tiers.scores - tiers.scores[chosen], _min_gain(tiers)
    gains, n_splits = differences.mean(axis=1), differences.shape[1]
    errors = differences.std(axis=1, ddof=n_splits > 1)
    errors *= np.sqrt(1 / n_splits + tiers.correction())
    gains[chosen + 1 : chosen + 2] += hidden
    fewer = np.flatnonzero(gains + _DOUBT_FEWER * errors >= -gain)
    more = np.flatnonzero(gains + _DOUBT_MORE * errors > gain)
    return [fewer.min(initial=chosen), more.max(initial=chosen)]


def find_factors(search: SearchResults, splits: list[Split]) -> Finding:
    """Take the fewest factors within one standard error of the best."""
    sizes = np.arange(1, len(search.params) + 1)
    table = ScoreTable(search.scores(), search.params, sizes, **split_overlap(splits))
    count = Plan("one_se").choose(table).index + 1
    found = count, None if count == sizes[-1] else count
    basis = "Predicting each held-out cell from the rest of its row by common factors"
    return Finding("map", found, tuple(sizes.tolist()), basis=basis)


def write_pvalue(pvalue: float, n_permutations: int | None) -> str:
    """Write "p = 0.02", or "p ≤ 0.001" if the permutations can show no less."""
    floor = n_permutations is not None and pvalue <= 1 / (n_permutations + 1)
    return f"p {'≤' if floor else '='} {pvalue:.2g}"


@dataclass(frozen=True)
class Verdict:
    """All that there is to say about a validation."""

    design: Design
    finding: Finding
    size: int | None  # of the chosen map
    score: float
    chance: float
    pvalue: float
    agreement: float | None
    collapsed: bool

    def text(self) -> str:
        """Return the finding, what was tested, and any caveats, in wrapped lines."""
        text = " ".join([self._claim(), self._test(), *self._caveats()]).strip()
        text = re.sub(r"\bp ([=≤]) ", "p\0\\1\0", text)  # no line may end inside that
        return fill(text, 84, break_on_hyphens=False).replace("\0", " ")

    def _p(self, pvalue: float) -> str:
        return write_pvalue(pvalue, self.design.options.n_permutations)

    def _claim(self) -> str:
        finding, unit = self.finding, self.design.unit
        ours = "the map" + (
            f" in {counted(self.size, 'dimension')}" if self.size else ""
        )
        score = (
            f"E-bar-squared is {self.score:.3f}, against {self.chance:.3f} by chance."
        )
        if finding.structure == "none":
            return f"There is no clear evidence of a map. For {ours}, held-out {score}"
        if finding.structure != "map":
            what = _RIVALS["margins" if self.design.n_rows else finding.structure]
            if finding.basis:
                return f"The distances show {what}, which does about as well as a map."
            return (
                f"The data show {what}. On held-out {unit} that scores "
                f"{finding.rival_score:.3f} and {ours} {self.score:.3f}, so do not "
                "read dimensions into them."
            )
        verb = (
            "keeps the order of the distances between"
            if unit == "objects"
            else "predicts"
        )
        return (
            f"{self._dimensions()} {ours.capitalize()} {verb} held-out {unit}: {score}"
        )

    def _dimensions(self) -> str:
        finding = self.finding
        assert finding.dimensions is not None
        (low, high), tried = finding.dimensions, finding.tried
        if len(tried) < 2 and high is None:
            return "There is a map, but only one number of dimensions was tried."
        start = f"{finding.basis}, the" if finding.basis else "The"
        if low == high:
            others = f", of {tried[0]} to {tried[-1]} tried" * (len(tried) > 1)
            return f"{start} data support {counted(low, 'dimension')}{others}."
        if high is None:
            least = f"need at least {low}" if low > 1 else "do not settle the number of"
            return f"{start} data {least} dimensions; {tried[-1]} was the most tried."
        joint = "or" if high == low + 1 else "to"
        return (
            f"{start} data allow {low} {joint} {high} dimensions, and cannot say which."
        )

    def _test(self) -> str:
        design = self.design
        if design.options.method == "beta":
            return (
                f"The Beta mixture gives p = {self.pvalue:.2g}. It takes the cells as "
                "independent, and is often far too hopeful; the default is not."
            )
        does = "hold more" if self.pvalue <= LEVEL else "do not clearly hold more"
        text = f"The data {does} structure than {design.null} ({self._p(self.pvalue)})."
        if self.agreement is None:
            return text
        if self.agreement > LEVEL:
            return (
                f"{text} The subjects do not clearly agree ({self._p(self.agreement)})."
            )
        text += f" The subjects agree with each other ({self._p(self.agreement)})"
        if self.finding.structure == "none":
            return f"{text}, but that may be about single pairs."
        if self.score > 1.05 * (design.ceiling or 0):
            return (
                f"{text}. What they share is worth about {design.ceiling:.2f}; the "
                "rest of the score is peculiar to these subjects."
            )
        return f"{text}, enough for a score of about {design.ceiling:.2f} at best."

    def _caveats(self) -> Iterator[str]:
        design, count = self.design, self.design.options.n_permutations
        if self.pvalue <= LEVEL:
            yield design.caveat
        elif 1 / (count + 1) > LEVEL:
            yield f"With only {count} permutations, p cannot reach {LEVEL}."
        elif design.unit in ("pairs", "subjects") and design.n_objects < _FEW_OBJECTS:
            yield f"With only {design.n_objects} objects, a real map can fail too."
        if self.collapsed:
            yield f"{COLLAPSE} Read only the clusters from it."
        if design.absent:
            names = ", ".join(map(repr, design.absent))
            yield f"Nobody was counted in {names}, which the map leaves out."
