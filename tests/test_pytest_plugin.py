import re

from tests.support import python, write_script

USERS_TESTS = """
import pytest, xpusim
from xpusim import runtime

def free_twice():
    _, pointer = runtime.xpu_malloc(8)
    runtime.xpu_free(pointer), runtime.xpu_free(pointer)

@pytest.fixture
def buffer(xpu):
    _, pointer = runtime.xpu_malloc(8)
    yield pointer
    runtime.xpu_free(pointer)

def test_clean(xpu): xpusim.empty(4)
def test_error(xpu): free_twice()
def test_leak(xpu): runtime.xpu_malloc(8)
def test_fixture_frees_later(buffer): assert buffer
def test_leak_beside_a_fixture(buffer): runtime.xpu_malloc(8)
def test_finalizer_frees_later(xpu, request):
    _, pointer = runtime.xpu_malloc(8)
    request.addfinalizer(lambda: runtime.xpu_free(pointer))

def test_expected(xpu):
    with xpu.expect_finding("double-free", call="xpu_free", match="already freed") as caught: free_twice()
    with xpu.expect_finding("leak"): runtime.xpu_malloc(8)
    assert caught[0].argument == "ptr"
def test_expected_but_absent(xpu):
    with xpu.expect_finding("race"): pass
def test_expected_once_but_repeated(xpu):
    with xpu.expect_finding("double-free"): free_twice()
    free_twice()

def test_within_budget(xpu):
    xpusim.to_device([1.0])
    xpu.assert_elapsed_at_most(100), xpu.assert_peak_memory_at_most(1 << 17)
def test_too_slow(xpu):
    xpusim.to_device([1.0]); xpu.assert_elapsed_at_most(1)
def test_too_big(xpu):
    xpusim.empty(1 << 20); xpu.assert_peak_memory_at_most(1 << 17)

@pytest.mark.xpu("k200", "p800", faults="fail:xpu_wait")
def test_marked(xpu): assert xpu.profile.name == "k200" and runtime.xpu_wait() == -800
"""


def outcomes(tmp_path, *options):
    write_script(tmp_path, USERS_TESTS, "test_user.py")
    output = python("-m", "pytest", "-v", "--strict-markers", *options, cwd=tmp_path).stdout
    return re.findall(r"^test_user.py::test_(\S+) (PASSED|FAILED|ERROR)", output, re.MULTILINE), output


def test_findings_leaks_and_budgets_decide_the_outcome(tmp_path):
    results, output = outcomes(tmp_path)
    assert {name for name, outcome in results if outcome == "FAILED"} == {
        *("error", "leak", "expected_but_absent", "expected_once_but_repeated", "too_slow", "too_big", "marked[p800]")
    }
    assert [name for name, outcome in results if outcome == "ERROR"] == ["leak_beside_a_fixture"]
    assert len(results) == 15 and "error: double-free in xpu_free" in output


def test_the_option_multiplies_the_tests_that_have_no_marker(tmp_path):
    results, _ = outcomes(tmp_path, "--xpu-device", "k200,r200", "-k", "clean or marked")
    assert [name for name, _ in results] == ["clean[k200]", "clean[r200]", "marked[k200]", "marked[p800]"]


def test_other_projects_do_not_import_numpy_or_numba(tmp_path):
    source = """
    import sys
    def test_light():
        assert "xpusim.pytest_plugin" in sys.modules and not {"numpy", "numba"} & set(sys.modules)
    """
    result = python(
        "-m", "pytest", "-p", "no:hypothesispytest", write_script(tmp_path, source, "test_x.py"), cwd=tmp_path
    )
    assert result.returncode == 0, result.stdout


def test_a_marker_holds_where_pytest_cannot_parametrize(tmp_path):
    source = """
    import unittest, pytest, xpusim
    def on_k200(): assert xpusim.current_simulation().profile.name == "k200"

    @pytest.mark.xpu("k200")
    @pytest.mark.usefixtures("xpu")
    class TestCase(unittest.TestCase):
        def test_method(self): on_k200()
    @pytest.mark.parametrize("case", [pytest.param(1, marks=pytest.mark.xpu("k200"))])
    def test_case(xpu, case): on_k200()
    @pytest.mark.xpu(["k200"])
    def test_late(request): request.getfixturevalue("xpu"); on_k200()
    @pytest.mark.parametrize("xpu", ["k200"], indirect=True)
    def test_own_parameter(xpu): on_k200()
    """
    result = python("-m", "pytest", "--xpu-device", "p800", write_script(tmp_path, source, "test_x.py"), cwd=tmp_path)
    assert "4 passed" in result.stdout and result.returncode == 0, result.stdout
