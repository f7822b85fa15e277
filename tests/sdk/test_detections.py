from tests.sdk.building import PROGRAMS, build, succeed


def test_detections_come_back_in_the_callers_variables_and_vectors(sdk, tmp_path):
    lines = succeed(build(sdk, PROGRAMS / "detections.cc", tmp_path / "detections")).stdout.splitlines()
    assert [line.strip() for line in lines] == [
        "2",
        *("0 0.75 0 0 9 8 0 0.25 20 20 30 30", "1 2", "0 2"),
        *("", "", "0 0"),
        "0.25 0.25 0.75 0.75",
    ]
