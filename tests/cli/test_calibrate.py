import json

import pytest

from tests.support import command
from xpusim.schema.profile_files import load_profile

SIZES = [128 * step for step in (1, 2, 4, 8, 16, 24, 32, 48)]
# Twice the 3.69 million multiply-adds that a k200 does in a microsecond, after 40 us.
TIMINGS = "op,tgemm,m,n,k,time_us\n" + "".join(f"fc,float32,{n},{n},{n},{40 + n**3 / 7.37e6}\n" for n in SIZES)


def calibrate(tmp_path, content, *flags, device="k200"):
    (tmp_path / "times.csv").write_text(content)
    return command("calibrate", "times.csv", "--device", device, *flags, cwd=tmp_path)


def test_the_fitted_profile_reproduces_the_measurements(tmp_path):
    plain = 'base = "k200"\nmemory.efficiency = 1\n[matrix]\ndeep_cost = 1\nscans_floats = false\npipeline_bytes = 0'
    (tmp_path / "plain.toml").write_text(plain)
    flags = "-o", "mine.toml", "--fit", "kernel.floor_us,matrix.efficiency,host.wait_us"
    result = calibrate(tmp_path, TIMINGS, *flags, device="plain.toml")
    assert "cannot tell kernel.floor_us from host.wait_us" in result.stderr
    checked = load_profile(tmp_path / "mine.toml").checked
    assert (checked.on, checked.measurements, checked.cross_validated) == ("times.csv", 8, True)
    assert checked.mean_error < 0.03 and checked.covered.bytes == {"product": (12 * 128**2, 12 * SIZES[-1] ** 2)}
    assert "Cross-validated in 5 folds: mean error" in result.stdout
    assert "matrix rate exceeds the datasheet" in result.stderr
    rows = json.loads(command("estimate", "times.csv", "--device", "mine.toml", "--json", cwd=tmp_path).stdout)
    assert [row["time_us"] for row in rows] == pytest.approx([40 + n**3 / 7.37e6 for n in SIZES], rel=0.03)


def test_the_profile_records_the_limits_that_the_device_was_timed_at(tmp_path):
    rows = "fc,int16,1,4096,4096,device,600\nfc,int16,1,8192,4096,device,1200\nfc,int8,4096,4096,4096,dispatch,2.3\n"
    calibrate(tmp_path, f"op,tgemm,m,n,k,timing,time_us\n{rows}", "-o", "mine.toml", "--fit", "memory.efficiency")
    covered = load_profile(tmp_path / "mine.toml").checked.covered
    assert (covered.limits, covered.tgemms) == (("memory",), ("int16",))


def test_two_rows_make_two_folds(tmp_path):
    result = calibrate(tmp_path, "op,len,time_us\nrelu,16,30\nrelu,32,30\n", "-o", "mine.toml")
    assert "Cross-validated in 2 folds" in result.stdout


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
