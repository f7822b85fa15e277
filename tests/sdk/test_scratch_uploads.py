"""`to_xpu` uploads on its context's stream."""

import json

import pytest

from tests.sdk.building import PROGRAMS, build, run


@pytest.fixture(scope="module")
def program(sdk):
    return build(sdk, PROGRAMS / "scratch_uploads.cc", sdk.parent / "scratch_uploads")


@pytest.mark.parametrize("workspace", ["default", "l3", "global"])
@pytest.mark.parametrize("order", ["same", "other", "waited"])
def test_an_upload_races_only_with_another_streams_use_of_the_scratch(program, tmp_path, workspace, order):
    result = run(program, workspace, order, XPUSIM_FINDINGS=tmp_path / "found.json")
    found = [(each["kind"], each["call"]) for each in json.loads((tmp_path / "found.json").read_text())]
    assert found[:1] == [("race", "xpu_memcpy_async")] * (order == "other")
    assert result.returncode == (order == "other"), result.stderr
