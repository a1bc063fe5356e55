import pytest
from PIL import Image

import medtasks
from tests.support.servers import stub
from tests.support.tables import table_task


@pytest.mark.slow
@pytest.mark.parametrize(("model", "score"), [("Qwen/Qwen2.5-VL-7B-Instruct", pytest.approx(100, abs=1)), ("x", None)])
def test_boxes_in_the_pixels_shown_are_read_by_the_model_s_family_or_have_no_score(tmp_path, model, score):
    text = 'image,box\nwide,"[[400, 100, 800, 300]]"\n'
    task = table_task(tmp_path, text, kind="boxes", answer_column="box", question="Where?")
    Image.new("L", (1200, 600)).save(tmp_path / "mine/wide.png")
    with stub(lambda prompt: "[299, 299, 597, 448]") as server:
        run = medtasks.evaluate(model, task, model_args={"base_url": server.url}, data_dir=tmp_path)
    assert run.results["mine"]["v_f1"] == score
    assert run.rescore(box_convention="xy-896").results["mine"]["v_f1"] == pytest.approx(100, abs=1)
