"""What a model file says of its model's score."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from cvms._description import Description
from cvms.prediction._ranges import Ranges
from cvms.prediction._thresholds import Aim

if TYPE_CHECKING:
    from cvms.selection import Estimate

_NEW_RULE = "Now a row is called"


@dataclass(frozen=True, eq=False)
class Quoted:
    """Stands in for an `Estimate`, with its words and figures as they were saved."""

    sentence: str = ""
    figures: Mapping[str, Any] = field(default_factory=dict)
    ranges: Ranges | None = None
    spread: float = 0.0
    condensed: "Estimate | None" = None  # of two classes, to score other thresholds
    threshold: float | None = None

    @property
    def description(self) -> Description:
        """The sentence and the figures."""
        return Description("Estimate", [self.sentence], dict(self.figures))

    def deciding(self, aim: Aim, positive: object) -> "Estimate | Quoted":
        """Return the estimate under a threshold, or say that there is none."""
        if self.condensed is not None:
            return self.condensed.deciding(aim, positive)
        if aim.threshold is None:
            raise ValueError(
                "To choose a threshold takes a selector's held-out predictions, and "
                "this model has none. Give the threshold itself, or train it again."
            )
        note = (
            f"{_NEW_RULE} {str(positive)!r} from a probability of {aim.threshold:g} "
            "up, so any scores above do not hold."
        )
        sentence = f"{self.sentence.partition(_NEW_RULE)[0].strip()} {note}".strip()
        return replace(self, sentence=sentence, threshold=float(aim.threshold))
