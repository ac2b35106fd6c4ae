import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cvms
from tests.prediction.simulated import flats, selector


@pytest.fixture(scope="session", params=["default", "blend", "loaded", "foreign"])
def pricer(request, tmp_path_factory):
    """Return each kind of model that predicts the price."""
    X, y, _ = flats(1200, 0)
    if request.param == "foreign":
        coder = (OneHotEncoder(handle_unknown="ignore"), ["lift", "town"])
        columns = make_column_transformer(coder, remainder=SimpleImputer())
        return selector(make_pipeline(columns, Ridge())).fit(X, y)
    ensemble = "blend" if request.param == "blend" else False
    fitted = selector(task="regression", ensemble=ensemble).fit(X, y)
    if request.param != "loaded":
        return fitted
    cvms.save(fitted, path := tmp_path_factory.mktemp("saved") / "flats.cvms")
    return cvms.load(path)


@pytest.fixture(scope="session")
def spotter():
    X, _, y = flats(3000, 0)
    return selector().fit(X, y)
