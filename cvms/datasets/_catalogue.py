"""Where UCI keeps the 14 sets of Andersen & Martinez, and how each is laid out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

LABEL = "class"
UNUSED = "_"


def _commas(line: str) -> list[str]:
    return line.split(",")


def _before_record_id(line: str) -> list[str]:
    return line.partition(".|")[0].split(",")


def _one_base_each(line: str) -> list[str]:
    *others, sequence = line.split(",")
    return [*others, *sequence.strip()]


@dataclass(frozen=True)
class Source:
    """One data set: its files, their fields, and the size that it must have."""

    paths: tuple[str, ...]
    fields: str
    n_rows: int
    n_missing: int = 0
    classes: Mapping[str, str] = field(default_factory=dict)
    split: Callable[[str], list[str]] = _commas

    @property
    def inputs(self) -> list[str]:
        """The names of the input columns."""
        return [name for name in self.fields.split() if name not in (LABEL, UNUSED)]


def _numbered(pattern: str, last: int, first: int = 1) -> str:
    return " ".join(pattern.format(i) for i in range(first, last + 1))


_ASSAYS = " ".join(
    f"{x}_measured {x}" for x in ["TSH", "T3", "TT4", "T4U", "FTI", "TBG"]
)
_THYROID = f"""class age sex on_thyroxine query_on_thyroxine on_antithyroid_medication
    thyroid_surgery query_hypothyroid query_hyperthyroid pregnant sick tumor lithium
    goitre {_ASSAYS}"""

SOURCES = {
    "bc": Source(
        ("breast-cancer/breast-cancer.data",),
        """class age menopause tumor-size inv-nodes node-caps deg-malig breast
        breast-quad irradiat""",
        n_rows=286,
        n_missing=9,
    ),
    "bcw": Source(
        ("breast-cancer-wisconsin/breast-cancer-wisconsin.data",),
        """_ clump_thickness cell_size_uniformity cell_shape_uniformity
        marginal_adhesion single_epithelial_cell_size bare_nuclei bland_chromatin
        normal_nucleoli mitoses class""",
        n_rows=699,
        n_missing=16,
        classes={"2": "benign", "4": "malignant"},
    ),
    "bupa": Source(
        ("liver-disorders/bupa.data",),
        "mcv alkphos sgpt sgot gammagt drinks class",
        n_rows=345,
    ),
    "credit": Source(
        ("credit-screening/crx.data",),
        _numbered("A{}", 15) + " class",
        n_rows=690,
        n_missing=67,
    ),
    "echo": Source(
        ("echocardiogram/echocardiogram.data",),
        """survival class age_at_heart_attack pericardial_effusion fractional_shortening
        epss lvdd wall_motion_score wall_motion_index _ _ _ _""",
        n_rows=131,
        n_missing=41,
        classes={"0": "dead", "1": "alive"},
    ),
    "hypoth": Source(
        ("thyroid-disease/hypothyroid.data",), _THYROID, n_rows=3163, n_missing=5329
    ),
    "ion": Source(
        ("ionosphere/ionosphere.data",), _numbered("a{:02}", 34) + " class", n_rows=351
    ),
    "promot": Source(
        ("molecular-biology/promoter-gene-sequences/promoters.data",),
        f"class _ {_numbered('p{}', -1, first=-50)} {_numbered('p{}', 7)}",
        n_rows=106,
        split=_one_base_each,
    ),
    "sick": Source(
        ("thyroid-disease/sick.data", "thyroid-disease/sick.test"),
        f"""age sex on_thyroxine query_on_thyroxine on_antithyroid_medication sick
        pregnant thyroid_surgery I131_treatment query_hypothyroid query_hyperthyroid
        lithium goitre tumor hypopituitary psych {_ASSAYS} referral_source class""",
        n_rows=3772,
        n_missing=6064,
        split=_before_record_id,
    ),
    "sickeu": Source(
        ("thyroid-disease/sick-euthyroid.data",), _THYROID, n_rows=3163, n_missing=5329
    ),
    "sonar": Source(
        ("undocumented/connectionist-bench/sonar/sonar.all-data",),
        _numbered("band{:02}", 60) + " class",
        n_rows=208,
    ),
    "stger": Source(
        ("statlog/german/german.data-numeric",),
        _numbered("a{:02}", 24) + " class",
        n_rows=1000,
        classes={"1": "good", "2": "bad"},
        split=str.split,
    ),
    "sthear": Source(
        ("statlog/heart/heart.dat",),
        """age sex chest resting_blood_pressure serum_cholestoral fasting_blood_sugar
        resting_electrocardiographic_results maximum_heart_rate_achieved
        exercise_induced_angina oldpeak slope number_of_major_vessels thal class""",
        n_rows=270,
        classes={"1": "absent", "2": "present"},
        split=str.split,
    ),
    "voting": Source(
        ("voting-records/house-votes-84.data",),
        """class handicapped-infants water-project-cost-sharing
        adoption-of-the-budget-resolution physician-fee-freeze el-salvador-aid
        religious-groups-in-schools anti-satellite-test-ban aid-to-nicaraguan-contras
        mx-missile immigration synfuels-corporation-cutback education-spending
        superfund-right-to-sue crime duty-free-exports
        export-administration-act-south-africa""",
        n_rows=435,
        n_missing=392,
    ),
}
