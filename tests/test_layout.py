"""Data flows one way. Imports inside functions count too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import randomnet

ROOT = Path(randomnet.__file__).parent
ORDER = [
    "_typing", "errors", "validation", "compute", "series", "io", "preprocessing",
    "features", "similarity", "neighbours", "clustering", "outliers", "regimes", "papers",
    "analysis", "model", "labelling", "editing", "supervision", "pipeline", "paper_pipelines",
    "persistence", "estimators", "report",
    # The report takes the result types, and these estimators' methods return its tables.
    "estimators.base", "estimators.default", "estimators.lstm", "estimators.loading",
    "adapters", "evaluation", "review", "cli", "__main__",
]  # fmt: skip
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in ROOT.rglob("*.py")
    if path.stem != "__init__"
}


def list_imports(path):
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return {name.removeprefix("randomnet.") for name in names if "randomnet." in name} & set(
        MODULES
    )


IMPORTS = {name: list_imports(path) for name, path in MODULES.items()}


def test_a_directory_imports_only_from_those_above_it():
    rank = {
        name: ORDER.index(name if name in ORDER else name.partition(".")[0]) for name in MODULES
    }
    assert "similarity.pattern" in IMPORTS["persistence.parts"]
    assert [(a, b) for a in IMPORTS for b in IMPORTS[a] if rank[b] > rank[a]] == []


def test_no_modules_import_each_other():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(MODULES)


def test_every_export_exists():
    assert {"write_report", "plot_clusters", "plot_map", "plot_k", "on_progress"} < {
        getattr(randomnet, name).__name__ for name in randomnet.__all__
    }
