"""Messages keep their parameters through errors, warnings and other processes."""

import pickle
import warnings

import pytest

from cvms._messages import argument, check_choice, phrase, reword


def in_shell(text):
    def option(name, value):
        if name == "cv":
            return "--folds" if value is ... else f"--folds {value}"
        return None

    return reword(text, option)


def test_python_sees_a_plain_error():
    with pytest.raises(ValueError, match=r"^Give cv=5, or target=\.$"):
        raise ValueError(
            "Give " + argument("cv", 5) + ", or " + argument("target") + "."
        )


def test_a_wrapped_and_pickled_error_keeps_its_parameters():
    inner = ValueError(argument("cv", 1) + " is few; see " + argument("cv"))
    outer = pickle.loads(pickle.dumps(ValueError("a.csv: " + str(inner) + ".")))
    assert str(outer) == "a.csv: cv=1 is few; see cv=."
    assert in_shell(str(outer)) == "a.csv: --folds 1 is few; see --folds."


def test_a_warning_keeps_its_parameters():
    with pytest.warns(UserWarning, match="cv=3") as caught:
        warnings.warn("Using " + argument("cv", 3), stacklevel=1)
    assert in_shell(str(caught[0].message)) == "Using --folds 3"


@pytest.mark.parametrize("text", ["cv=1", "{cv} {0} %s \\1", "it's cv=2"])
def test_the_users_text_is_never_read(text):
    assert in_shell(text) == text
    assert in_shell(text + argument("cv", 2)) == text + "--folds 2"


def test_what_the_shell_cannot_say_stays_in_pythons_words():
    assert in_shell(argument("tol", 0.1)) == "tol=0.1"
    unpicklable = argument("cv", lambda: 0)
    assert in_shell(pickle.loads(pickle.dumps(unpicklable))).startswith("cv=<function")


def test_a_phrase_has_two_wordings():
    text = "Use " + phrase(python="a splitter", shell=argument("cv", 2)) + "."
    assert (text, in_shell(text)) == ("Use a splitter.", "Use --folds 2.")


@pytest.mark.parametrize("value", ["c", ["a"], 3])
def test_an_unknown_choice_lists_the_known(value):
    check_choice("task", None, [None, "a"])
    with pytest.raises(ValueError, match=r"task=.* is unknown; use None, 'a' or 'b'\."):
        check_choice("task", value, {None: 0, "a": 1, "b": 2})
