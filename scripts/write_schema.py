"""Write docs/submission.schema.json from the classes that read a submission."""

import json
from pathlib import Path

from medtasks.exchange.submission import schema

if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs/submission.schema.json").write_text(json.dumps(schema(), indent=2) + "\n")
