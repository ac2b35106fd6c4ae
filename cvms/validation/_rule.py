"""The significance rule, made to doubt dimensions that only mend a bent scale."""

from dataclasses import dataclass

from cvms.strategies import Significance, Tiers

# In E-bar-squared. On simulated saturating ratings, most spare dimensions gain less.
_SMALL_GAIN = 0.02


@dataclass(frozen=True)
class DimensionSignificance(Significance):
    """`Significance`, but a small gain must also exceed what the scale's bend costs.

    Where a rating scale saturates, noise scrambles the order of the distant pairs, and
    even an ordinal map gains a little, in every fold, from a dimension that is not
    there. The ordinal map's lead over the ratio one shows how bent the scale is.
    """

    def choose(self, tiers: Tiers) -> tuple[int, str]:
        """Return the significant tier, or a simpler one that is nearly as good."""
        choice, reason = super().choose(tiers)
        for tier in range(choice):
            gain = tiers.means[choice] - tiers.means[tier]
            if gain < min(_bend(tiers, tier), _SMALL_GAIN):
                return tier, (
                    f"More dimensions gain significantly, but only {gain:.2g}, which a "
                    "rating scale that bends as much as this one would explain."
                )
        return choice, reason


def _bend(tiers: Tiers, tier: int) -> float:
    """Return how far a tier's ordinal map leads its ratio map, or 0 if it does not."""
    table, leader = tiers.table, tiers.candidates[tier]
    if table.complexity is None or table.params[leader].get("scale") != "ordinal":
        return 0.0
    rivals = (table.complexity == table.complexity[leader]) & ~table.failed
    rivals &= [params.get("scale") == "ratio" for params in table.params]
    means = table.scores[rivals][:, table.usable_splits].mean(axis=1)
    return float(tiers.means[tier] - means.max()) if len(means) else 0.0
