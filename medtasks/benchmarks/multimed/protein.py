"""A protein's structure, from its sequence."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from medtasks.benchmarks.common import held_out
from medtasks.benchmarks.multimed.inputs import InputOptions, SignalHooks
from medtasks.core.errors import DataError
from medtasks.core.hashing import digest
from medtasks.core.images import ImageRef
from medtasks.core.options import option
from medtasks.media.charts import residue_grid
from medtasks.media.structures import read_chain
from medtasks.protocol.hooks import Case, Order, Question, Split
from medtasks.sources.signals import families, structure_files

SOURCE = "proteins"
RESIDUE_LIMIT = 150  # the task's max_gen_toks fits this many
TEST_SHARE = 0.5  # users bring these files mainly to test on, and often few
OPENING = "This protein chain has {length} residues:\n"
QUESTION = "\nPredict its three-dimensional structure. "
INSTRUCTION = (
    "Give the coordinates of each residue's alpha carbon in angstroms, in order, as {length} lines of the form "
    '"x y z", and nothing else.'
)


class ProteinOptions(InputOptions):
    residue_limit: int = option(RESIDUE_LIMIT, "items", "longer protein chains are left out", gt=0, le=2000)


class Protein(SignalHooks[str]):
    """Asks for a chain's coordinates. A case's record is its sequence."""

    options_type = ProteinOptions
    in_place_of_text = "The picture shows its sequence."

    def cases(self, split: Split) -> Iterator[Case[str]]:
        limit = self.options.residue_limit
        family = {sequence: _name(first) for sequence, first in families(self._paths).items()}
        tested = held_out(dict.fromkeys(family.values(), ""), TEST_SHARE)
        sequences = [sequence for sequence in self._paths if (family[sequence] in tested) == (split == "test")]
        fitting = [sequence for sequence in sequences if len(sequence) <= limit]
        if split == "test":
            if sequences and not fitting:
                raise DataError(
                    f"Every test protein has more than the limit of {limit} residues. "
                    f"Pass --metadata residue_limit={min(map(len, sequences))} or more."
                )
            self.context.note(f"{len(fitting):,} of {len(sequences):,} test chains are within {limit} residues.")
        for sequence in fitting:
            path = self._paths[sequence]
            yield Case(_name(sequence), family[sequence], (SOURCE,), (path,), sequence, source_id=path.name)

    def question(self, case: Case[str], order: Order) -> Question:
        chain = read_chain(*case.files)
        # Centred, so that a target's numbers are short.
        points = (chain.points - np.mean(chain.points, axis=0)).round(3)
        instruction = INSTRUCTION.format(length=len(chain.sequence))
        picture = ImageRef.of(residue_grid, sequence=chain.sequence)
        content = self.content(
            [picture], OPENING.format(length=len(chain.sequence)), chain.sequence, QUESTION + instruction
        )
        gold = replace(chain, points=tuple(map(tuple, points.tolist())))
        return Question(content, gold, instruction=instruction)

    def raw_input(self, case: Case[str]) -> Mapping[str, Any]:
        return {"sequence": case.record}

    @cached_property
    def _paths(self) -> dict[str, Path]:
        """The first file, by name, of each sequence."""
        files = structure_files(self.context.folder(SOURCE))
        self.context.note(
            "The proteins are the user's own: compare scores only at equal fingerprints. Each protein, with its "
            "near copies, stands in for a patient."
        )
        found = list(self.read_each(files, lambda path: (read_chain(path).sequence, path)))
        paths = dict(reversed(found))
        if len(paths) < len(found):
            self.context.note(f"Files left out for repeating another's sequence: {len(found) - len(paths):,}.")
        return paths


def _name(sequence: str) -> str:
    return f"{SOURCE}/{digest(sequence)[:12]}"
