import pandas as pd
import pytest

from pipelines import plain


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_plain_script_labels_the_target(tmp_path, suffix):
    source, target, out = tmp_path / f"source.{suffix}", tmp_path / f"target.{suffix}", tmp_path / "out.csv"
    write = getattr(pd.DataFrame, f"to_{suffix}")
    write(pd.DataFrame({"text": ["red fox", "old oak"], "label": ["animal", "tree"]}), source, index=False)
    write(pd.DataFrame({"id": ["007", "008"], "text": ["tall oak", "sly fox"]}), target, index=False)

    plain.run_script(plain.label, "plain", [str(source), str(target), "--out", str(out)])

    assert out.read_text().splitlines() == ["id,prediction", "007,tree", "008,animal"]
