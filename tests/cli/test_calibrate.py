import json

import pytest

from tests.support import command

SIZES = [128 * step for step in (1, 2, 4, 8, 16, 24, 32, 48)]
# Twice the 3.69 million multiply-adds that a k200 does in a microsecond, after 40 us.
TIMINGS = "op,tgemm,m,n,k,time_us\n" + "".join(f"fc,float32,{n},{n},{n},{40 + n**3 / 7.37e6}\n" for n in SIZES)


def calibrate(tmp_path, content, *flags):
    (tmp_path / "times.csv").write_text(content)
    return command("calibrate", "times.csv", "--device", "k200", *flags, cwd=tmp_path)


def test_the_fitted_profile_reproduces_the_measurements(tmp_path):
    result = calibrate(tmp_path, TIMINGS, "-o", "mine.toml", "--fit", "kernel.floor_us,matrix.efficiency")
    assert "Cross-validated in 5 folds: mean error" in result.stdout
    assert "matrix rate exceeds the datasheet" in result.stderr
    rows = json.loads(command("estimate", "times.csv", "--device", "mine.toml", "--json", cwd=tmp_path).stdout)
    assert [row["time_us"] for row in rows] == pytest.approx([40 + n**3 / 7.37e6 for n in SIZES], rel=0.03)


@pytest.mark.parametrize(
    ("content", "output", "cause"),
    [
        (TIMINGS + "fc,float32,1,1,1,\n", "mine.toml", "times.csv, line 10: time_us is missing"),
        (TIMINGS, "times.csv", "it is the input itself"),
        (TIMINGS, "no/mine.toml", "cannot write the profile"),
    ],
    ids=["no time", "over the input", "no folder"],
)
def test_a_refusal_changes_no_file(tmp_path, content, output, cause):
    (tmp_path / "mine.toml").write_text("kept")
    result = calibrate(tmp_path, content, "-o", output)
    assert result.returncode == 2 and cause in result.stderr and result.stderr.count("\n") == 1
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mine.toml": "kept", "times.csv": content}
