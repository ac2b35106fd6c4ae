"""Fisher's table of eye and hair colour."""

import pandas as pd


def load_fisher() -> pd.DataFrame:
    """Return the eye and hair colours of 5,387 people in Caithness.

    Returns
    -------
    DataFrame of shape (4, 5)
        Counts, with a row for each eye colour and a column for each hair colour.

    References
    ----------
    Fisher, R. A. (1940). Annals of Eugenics 10, 422-429.

    Examples
    --------
    >>> load_fisher()
    hair    fair  red  medium  dark  black
    eyes
    blue     326   38     241   110      3
    light    688  116     584   188      4
    medium   343   84     909   412     26
    dark      98   48     403   681     85
    """
    return pd.DataFrame(
        [
            [326, 38, 241, 110, 3],
            [688, 116, 584, 188, 4],
            [343, 84, 909, 412, 26],
            [98, 48, 403, 681, 85],
        ],
        index=pd.Index(["blue", "light", "medium", "dark"], name="eyes"),
        columns=pd.Index(["fair", "red", "medium", "dark", "black"], name="hair"),
    )
