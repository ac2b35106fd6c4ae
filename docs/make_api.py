"""Write api.md, the API reference, from the docstrings."""

import inspect
import re
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
# A module's public names: all that it exports, unless they are listed.
MODULES = {
    "cvms": None,
    "cvms.strategies": "Selection Rule Shortlist Tiers",
    "cvms.studies": (
        "NestedResult compare_scores Comparison paper_study PaperStudy "
        "standard_learners"
    ),
    "cvms.selection": "Estimate Caution FoldEnsemble",
    "cvms.saving": "FinalModel",
    "cvms.order": "OrderTestResult",
    "cvms.scaling": "match VariableFit",
    "cvms.constraints": None,
    "cvms.proximity": (
        "Counts Proximities as_counts as_dissimilarity as_proximities check_connected "
        "chi_square_distances rescale symmetrize to_dissimilarity"
    ),
    "cvms.io": (
        "Dataset FileWarning Format check_output read_counts read_dataset "
        "read_features read_hypotheses read_proximities read_table read_variables "
        "write_table write_text"
    ),
    "cvms.datasets": None,
    "cvms.plotting": None,
    "cvms.report": "comparison_report paper_report selection_report validation_report",
}


def signature(name, thing):
    """Write a call without annotations, which the docstring gives in words."""
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return name
    found = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    text = str(found.replace(parameters=bare, return_annotation=found.empty))
    return name + re.sub(r"<class '([\w.]+)'>", r"\1", text).replace("self, ", "")


def sections(docstring):
    """Turn numpydoc into Markdown, leaving the examples to `help`."""
    intro, *rest = re.split(r"^(\w[\w ]+)\n-{3,}\n", docstring, flags=re.MULTILINE)
    yield intro.strip()
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        if title in ("Parameters", "Attributes", "Returns", "Raises"):
            yield f"**{title}**"
            yield "\n".join(map(item, re.split(r"\n(?=\S)", body.strip())))
        elif title != "Examples":
            yield f"**{title}**\n\n{body.strip()}"


def item(entry):
    """Turn one parameter into a list item."""
    head, _, text = entry.partition("\n")
    name, _, kind = head.partition(" : ")
    kind, text = f" ({kind})" * bool(kind), " ".join(text.split())
    return f"- `{name}`{kind}{': ' * bool(text)}{text}"


def methods(thing):
    """List the methods that cvms itself gives a class."""
    ours = [base for base in thing.__mro__ if base.__module__.startswith("cvms")]
    for name in sorted({n for base in ours for n in vars(base) if n[0] != "_"}):
        method = getattr(thing, name)
        if callable(method) and not name.startswith("set_"):
            summary = inspect.getdoc(method).partition("\n")[0]
            yield f"- `{signature(name, method).replace('(self)', '()')}`: {summary}"


def render():
    """Return the page."""
    parts = [
        "# API reference",
        "Made from the docstrings; `help()` adds their examples.",
    ]
    for path, names in MODULES.items():
        module = import_module(path)
        parts.append(f"## {path}")
        for name in names.split() if names else module.__all__:
            if not callable(thing := getattr(module, name)):
                continue
            parts += [f"### {name}", f"`{signature(name, thing)}`"]
            parts += sections(inspect.getdoc(thing))
            if inspect.isclass(thing) and (listed := "\n".join(methods(thing))):
                parts += ["**Methods**", listed]
    return "\n\n".join(parts).replace("``", "`") + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
