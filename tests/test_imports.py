import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions

import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("medtasks", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "medtasks.runs.task_run" in imports["medtasks.runs.run"]
    TopologicalSorter(imports).prepare()  # raises, naming a circle


def test_every_library_that_is_imported_is_declared(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    extras = (each for extra, own in project["optional-dependencies"].items() if extra != "dev" for each in own)
    declared = {canonicalize_name(Requirement(each).name) for each in (*project["dependencies"], *extras)}
    graph = grimp.build_graph("medtasks", include_external_packages=True, cache_dir=None)
    imported = {name for name in graph.modules if "." not in name} - {"medtasks", *sys.stdlib_module_names}
    homes = packages_distributions()
    undeclared = {name for name in imported if declared.isdisjoint(map(canonicalize_name, homes.get(name, [name])))}
    assert undeclared == {"pydantic_core"}  # pydantic pins it
