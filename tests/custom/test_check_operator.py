import numpy as np
import pytest

import xpusim
from examples.vector_add import vector_add
from tests.support import command, write_script
from xpusim.cluster import GM2LM, LM2GM, GlobalPtr, cluster_id, core_id, custom_operator, kernel, local
from xpusim.testing import OperatorMismatch, check_operator


def doubling(is_wrong):
    @custom_operator(reads={"x": ("rows", "columns")}, writes={"y": ("rows", "columns")})
    def double(x, y, rows, columns):
        y[:] = 2 * x + is_wrong(rows, columns)

    return double


SIZES = {"rows": range(1, 40), "columns": range(1, 3000)}


def test_a_right_kernel_passes():
    add = custom_operator(reads={"x": "n", "y": "n"}, writes={"z": "n"})(vector_add)
    assert check_operator(add, lambda x, y: x + y, {"n": range(1, 300_000)}, cases=20) == 20


@pytest.mark.parametrize(
    ("is_wrong", "smallest"),
    [
        (lambda rows, columns: columns > 1024, (1, 1025)),
        (lambda rows, columns: rows >= 3 and columns % 16 == 7, (3, 7)),
        (lambda rows, columns: rows > 20 and columns > 600, (21, 601)),
    ],
)
def test_the_smallest_failure_is_reported(is_wrong, smallest):
    with pytest.raises(OperatorMismatch, match=r"y\[0, 0\] is .* where the reference has") as caught:
        check_operator(doubling(is_wrong), lambda x: 2 * x, SIZES)
    assert caught.value.arguments == dict(zip(SIZES, smallest))


def test_a_finding_is_a_failure_and_prints_nothing_on_the_way(capsys):
    @custom_operator(reads={"x": "n"}, writes={"y": "n"})
    @kernel
    def copy(x, y, n):
        tile = local(200)
        if cluster_id() == core_id() == 0:
            GM2LM(x, tile, 4 * n)
            LM2GM(tile, y, 4 * n)

    with pytest.raises(OperatorMismatch, match=r"n=201\n.*out-of-bounds in copy, argument tile"):
        check_operator(copy, lambda x: x, {"n": range(1, 5000)})
    assert capsys.readouterr().err == ""


def test_a_warning_is_printed_once_though_every_call_agrees(capsys):
    @custom_operator(writes={"y": "n"})
    @kernel
    def unfenced_ones(y, n):
        tile = local(8)
        if cluster_id() == core_id() == 0:
            for i in range(n):
                tile[i] = 1
            LM2GM(tile, y, 4 * n)

    assert check_operator(unfenced_ones, lambda n: np.ones(n), {"n": range(1, 9)}) == 8
    assert capsys.readouterr().err.count("warning: missing-fence") == 1


def test_an_output_that_is_skipped_fails():
    @custom_operator(writes={"y": "n"})
    def zeros(y, n):
        y[: n // 2 * 2] = 0

    with pytest.raises(OperatorMismatch, match="n=3\n"):
        check_operator(zeros, lambda n: np.zeros(n), {"n": range(2, 50)})


def test_few_calls_are_all_made_and_where_and_inputs_shape_them():
    seen = []

    @custom_operator(reads={"table": "size", "ids": "n"}, writes={"y": "n"})
    def look_up(table, ids: GlobalPtr[np.int32], y, size, n):
        seen.append((size, n))
        y[:] = table[ids]

    count = check_operator(
        look_up,
        lambda table, ids: table[ids],
        {"size": [9, 4], "n": range(6)},
        where=lambda size, n: n <= size,
        inputs={"ids": lambda rng, shape: rng.integers(0, 4, shape)},
    )
    assert sorted(seen) == [(4, n) for n in range(1, 5)] + [(9, n) for n in range(1, 6)]
    assert count == 9


@pytest.mark.parametrize(
    ("reference", "sizes", "phrase"),
    [
        (lambda x: x, {"rows": 1}, "no values for columns"),
        (lambda x: x, SIZES | {"depth": 1}, "depth is none"),
        (lambda w: w, SIZES, "takes w"),
        (lambda x: (x, x), SIZES, "must return the outputs: y"),
        (lambda x: x, {"rows": 0, "columns": 1}, "none of the calls"),
    ],
)
def test_a_wrong_use_says_why(reference, sizes, phrase):
    with pytest.raises(xpusim.InvalidArgument, match=phrase):
        check_operator(doubling(lambda rows, columns: 0), reference, sizes)


def test_xpusim_run_reports_only_the_programs_own_simulations(tmp_path):
    source = """
    import xpusim
    from xpusim.cluster import custom_operator
    from xpusim.testing import check_allocation_failures, check_operator

    @custom_operator(reads={"x": "n"}, writes={"y": "n"})
    def copy(x, y, n):
        y[:] = x

    check_operator(copy, lambda x: x, {"n": range(1, 9)})
    check_allocation_failures(lambda: xpusim.to_device([1.0]))
    xpusim.to_device([1.0])
    """
    result = command("run", write_script(tmp_path, source))
    assert (result.returncode, result.stderr.count("Estimated time on")) == (0, 1), result.stderr
