"""Figures from Andersen and Martinez, Cross Validation and MLP Architecture Selection.

All are accuracies in per cent.
"""

TABLE_2_COLUMNS = ("n=2", "CV", "best", "worst", "avg")
TABLE_2 = {
    "bc": (69.14, 66.30, 70.90, 59.54, 64.65),
    "bcw": (95.38, 94.92, 96.05, 93.41, 94.61),
    "bupa": (71.37, 72.64, 74.34, 70.15, 72.12),
    "credit": (84.45, 84.13, 85.06, 80.17, 82.13),
    "echo": (86.60, 86.51, 89.42, 84.14, 86.71),
    "hypoth": (98.19, 98.17, 98.46, 97.90, 98.21),
    "ion": (87.36, 88.76, 89.87, 86.40, 88.25),
    "promot": (90.60, 90.32, 93.08, 87.39, 90.56),
    "sick": (97.49, 97.53, 97.66, 97.26, 97.49),
    "sickeu": (96.64, 96.80, 96.93, 96.46, 96.75),
    "sonar": (78.57, 79.18, 80.49, 76.79, 78.52),
    "stger": (74.06, 72.88, 74.51, 68.45, 70.82),
    "sthear": (78.93, 77.07, 80.52, 73.93, 76.85),
    "voting": (94.24, 94.74, 95.22, 93.84, 94.58),
}

# Table 3, with the rules that Table 2 and the text give. Means over the 14 sets.
RULES = {
    "n=2": 85.93,
    "CV": 85.71,
    "significance": 86.03,
    "CV(2,20)": 86.07,
    "CV(2,3,4,5)": 85.81,
    "CV(2,3,4,5,20)": 85.80,
    "CV(2,3)": 85.97,
    "CV(2,6,10,15,20)": 86.01,
    "CV(2,6,10,15)": 86.12,
}

TABLE_4 = {
    "c4": 84.57,
    "c4.5": 84.68,
    "ib1": 84.00,
    "mml": 85.85,
    "cn2": 80.74,
    "CV(2,20)": 86.07,
}

# (better, worse): the confidence that the paper gives, if it gives one.
CLAIMS = {
    ("CV", "avg"): None,
    ("n=2", "CV"): 0.9,
    ("significance", "CV"): None,
    ("CV(2,20)", "n=2"): 0.95,
    ("CV(2,20)", "CV(2,3,4,5)"): 0.975,
    ("CV(2,3)", "CV(2,3,4,5)"): None,
    ("CV(2,20)", "CV(2,3)"): 0.8,
    ("CV(2,6,10,15)", "n=2"): 0.975,
    ("CV(2,20)", "c4.5"): 0.95,
    ("CV(2,20)", "ib1"): 0.95,
}
