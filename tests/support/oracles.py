"""Models that know the right answer, for the tasks that do not generate."""

import json

from medtasks.core.options import CLIP, HF
from tests.support.models import Scripted, oracle


class LikelihoodOracle(Scripted):
    """Is certain of the right letter, or of the right answer for each label."""

    backend_name = HF

    def __init__(self):
        super().__init__(lambda doc: doc["target"])

    def loglikelihood(self, requests):
        self.seen += [request.args for request in requests]
        return [(0.0, True) if _is_right(request) else (-1000.0, False) for request in requests]


class EmbeddingOracle(Scripted):
    """Gives each image the vector of its report."""

    backend_name = CLIP

    def __init__(self):
        super().__init__(None)

    def embed(self, requests):
        self.seen += [request.args for request in requests]
        return [json.loads(request.doc["target"]) for request in requests]


def oracle_for(spec):
    return {"generation": oracle, "likelihood": LikelihoodOracle, "embedding": EmbeddingOracle}[spec.method]()


def _is_right(request):
    gold, answer = request.doc["gold"], request.args[1].strip()
    if "present" in gold:
        return (answer == "Yes") == bool(list(gold["present"].values())[request.idx // 2])
    return answer == request.doc["target"]
