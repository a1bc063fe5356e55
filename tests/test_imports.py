from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("medtasks", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "medtasks.runs.task_run" in imports["medtasks.runs.run"]
    TopologicalSorter(imports).prepare()  # raises, naming a circle
