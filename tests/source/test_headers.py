"""The device headers' scalar functions, casts, atomics and pointers, against NumPy."""

import math
from string import Template

import numpy as np
import pytest

from tests.source.kernels import Kernels

X = np.float32([0.3, 1.5, 2.5, 7.25, 100.001, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11])
N = np.int32([0, 1, 31, 32, 33, 255, 257, 1000])


def as_bfloat16(values):
    mantissas, exponents = np.frexp(np.float64(values))
    return np.ldexp(np.rint(mantissas * 256) / 256, exponents)


# In each, x is a float and n an int.
SCALARS = {
    **{
        f"{name}(x / 4)": getattr(np, name)(X / np.float64(4))
        for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "tanh")
    },
    **{f"{name}(-x)": getattr(np, name)(-X) for name in ("fabs", "floor", "ceil", "rint")},
    "rsqrt(x)": X**-0.5,
    "pow(x, 1.5f)": X**1.5,
    "fast_erf(x)": list(map(math.erf, X)),
    "fmin(x, 2)": np.minimum(X, 2),
    'fmax(__builtin_nanf(""), x)': X,
    "min(n, (1LL << 32) + 40)": np.minimum(N, 40),
    "max(x, 2)": np.maximum(np.trunc(X), 2),
    "max(x, 2.f)": np.maximum(X, 2),
    "roundup(n, 24)": np.ceil(N / 24) * 24,
    "rounddown(n, 24)": N // 24 * 24,
    "roundup_div(n, 24)": np.ceil(N / 24),
    "rounddown_div(n, 24)": N // 24,
    "roundup256(n)": np.ceil(N / 256) * 256,
    "rounddown32(n)": N // 32 * 32,
    "roundup_div16(n)": np.ceil(N / 16),
    "get_1d_buflen(n, 4, 128, 16)": np.minimum(np.ceil(N / 64) * 16, 128),
    "__half2float(__float2half(x))": np.float16(X),
    "hexp(half(-x))": np.float16(np.exp(np.float64(np.float16(-X)))),
    "float16(x) += 3": np.float16(np.float32(np.float16(X)) + 3),
    "float16(short(0x3c00 + n))": (0x3C00 + N).astype(np.int16).view(np.float16),
    "float16(n)": N,
    "__bfloat162float(__float2bfloat16(x))": as_bfloat16(X),
    "bfloat16(x) * bfloat16(x)": as_bfloat16(X) ** 2,
    "1000 / n": [0, *(1000 // N[1:])],
    "1000u % n": [0, *(1000 % N[1:])],
    "(-2147483647 - 1) / (n - 1)": [-(2**31), 0, *np.trunc(-(2**31) / (N[2:] - 1))],
    "1 << n": np.int32(1) << N % 32,
    "int(x * 1e9f)": np.minimum(np.trunc(X * np.float32(1e9)), 2**31 - 1),
    "sizeof(size_t) + 10 * std::is_same<int64_t, long long>::value": 14,
}
CASTS = [
    *[("float", "float16"), ("float16", "float"), ("float", "bfloat16"), ("bfloat16", "float"), ("float", "int")],
    *[("int", "float"), ("int", "float16"), ("float", "float"), ("float", "int64_t")],
]
ROUNDED = {"float16": np.float16, "bfloat16": as_bfloat16, "int": np.trunc, "int64_t": np.trunc, "float": np.float32}
# Each starts from 12.
UPDATES = {
    "atomicadd(&s, 5)": 17,
    "atomicsub(&s, 5)": 7,
    "atomicmax(&s, 20)": 20,
    "atomicmin(&s, -3)": -3,
    "atomicand(&s, 6)": 4,
    "atomicor(&s, 6)": 14,
    "atomicxor(&s, 6)": 10,
    "atomicexch(&s, 6)": 6,
    "atomiccas(&s, 12, 6)": 6,
    "atomiccas(&s, 11, 6)": 12,
    "atomicinc(&s, 12)": 0,
    "atomicdec(&s, 20)": 11,
    "atomicmax((unsigned*)&s, -1u)": -1,
    "amoadd(5, g)": 17,
    "amoswap(5, g)": 5,
    "amomax(20, g)": 20,
    "amomin(-3, g)": -3,
    "amoand(6, g)": 4,
    "amoor(6, g)": 14,
    "amoxor(6, g)": 10,
}
SOURCE = Template("""
KERNEL scalars(const float* xs, const int* ns, double* out) {
  float x = xs[core_id()];
  int n = ns[core_id()];
  out += core_id();
  $scalars
}
template <typename From, typename To>
__device__ void cast_in_place(const float* x, float*& out) {
  __simd__ double room[64];
  for (int i = 0; i < 40; i++) ((From*)room)[i] = x[i];
  primitive_cast<From, To>((From*)room, (To*)room, 40);
  for (int i = 0; i < 40; i++) *out++ = ((To*)room)[i];
}
KERNEL casts(const float* x, float* out) { $casts }
KERNEL updates(int* out, int* g) {
  __shared__ int s;
  $updates
}
KERNEL sums(float* out) {
  __shared__ float atomic, locked, linked;
  __group_shared__ int of_group[4];
  if (core_id() == 0) atomic = locked = linked = 0;
  of_group[core_id() / 16] = core_id();
  sync_local();
  out[3 + core_id()] = of_group[0] + of_group[1] + of_group[2] + of_group[3];
  sync_all();
  atomicadd(&atomic, core_id() + 0.5f);
  ticket_lock_mix();
  locked += core_id();
  ticket_unlock_mix();
  for (bool failed = true; failed;) {
    float value;
    asm volatile("loada.w %0, %1" : "=&r"(value) : "r"(&linked));
    asm volatile("storea.w %0, %1, %2" : "=&r"(failed) : "r"(value + 2), "r"(&linked));
  }
  sync_all();
  if (core_id() == 0) out[0] = atomic, out[1] = locked, out[2] = linked;
}
KERNEL quantise(const float* x, signed char* y) {
  __simd__ float in[64];
  GM2LM(x, in, sizeof in);
  auto part = [&](int i) { return __builtin_xpu2_vload_mask16_mr1(in, 64 * i); };
  asm("vfloat2fix8_ll.rn vr0, %0; vfloat2fix8_lh.rn vr0, %1; vfloat2fix8_hl.rn vr0, %2; vfloat2fix8_hh.rn vr0, %3;"
      "vstore.mz vr0{mr1}, 0(%4)" :: "v"(part(0)), "v"(part(1)), "v"(part(2)), "v"(part(3)), "r"(in) : "vr0");
  mfence();
  LM2GM(in, y, 64);
}
template <typename Ring>
__device__ void pipeline(const int* x, int* y, int n) {
  int room[3 * 8], start, end;
  Ring ring((LmPtr<int>(room)));
  partition(core_id(), core_num(), n, 8, &start, &end);
  if (start < end) ring.gm_load(x + start, min(8, end - start));
  for (int i = start; i < end; i += 8) {
    if (i + 8 < end) ring.next().gm_load_async(x + i + 8, min(8, end - i - 8));
    for (int j = 0; j < min(8, end - i); j++) ring.ptr[j] += 1000 * core_id();
    mfence();
    ring.gm_store(y + i, min(8, end - i));
    ring.toggle();
  }
}
KERNEL rings(const int* x, int* two, int* three, int n) {
  pipeline<DoublePtr<8, LmPtr<int>>>(x, two, n);
  pipeline<TriplePtr<8, LmPtr<int>>>(x, three, n);
}
KERNEL prints(int n) {
  printf("%s %d %5.2f %lld %zu %x %c 100%%\\n", "core", -n, n / 4.f, 1LL << 40, size_t(n), -1, 'a');
}
""").substitute(
    scalars="\n".join(f"out[{8 * index}] = float({code});" for index, code in enumerate(SCALARS)),
    casts="\n".join(f"cast_in_place<{source}, {target}>(x, out);" for source, target in CASTS),
    updates="\n".join(f"s = *g = 12; *out++ = {code}; *out++ = {'s' if '&s' in code else '*g'};" for code in UPDATES),
)


@pytest.fixture(scope="module")
def kernels(sdk, tmp_path_factory):
    return Kernels(sdk, tmp_path_factory.mktemp("headers"), SOURCE, flags=["-std=c++11"])


def test_scalar_functions(kernels):
    *_, results = kernels.run("scalars", X, N, np.zeros((len(SCALARS), 8), np.int64), grid=(1, 8))
    for (code, want), got in zip(SCALARS.items(), results.view(np.float64)):
        np.testing.assert_allclose(got, np.float32(want), rtol=2e-7, err_msg=code)


def test_casts_work_in_place(kernels):
    x = np.random.default_rng(0).normal(0, 300, 40).astype(np.float32)
    _, results = kernels.run("casts", x, np.zeros((len(CASTS), 40), np.float32))
    for (source, target), got in zip(CASTS, results):
        np.testing.assert_array_equal(got, ROUNDED[target](ROUNDED[source](x)), f"{source} to {target}")


def test_atomics_return_the_old_value(kernels):
    results, _ = kernels.run("updates", np.zeros((len(UPDATES), 2), np.int32), np.zeros(1, np.int32))
    assert dict(zip(UPDATES, results.tolist())) == {code: [12, new] for code, new in UPDATES.items()}


def test_cores_add_up_without_a_race(kernels):
    (results,) = kernels.run("sums", np.zeros(67, np.float32), grid=(1, 64))
    assert results.tolist() == [2048, 2016, 128, *[4 * (core % 16) + 96 for core in range(64)]]


def test_assembly_fills_a_scratch_register(kernels):
    x = np.arange(-32, 32, dtype=np.float32) * 4.5
    np.testing.assert_array_equal(kernels.run("quantise", x, np.zeros(64, np.int8))[1], np.rint(x).clip(-128, 127))


def test_pointers_go_round_their_buffers(kernels):
    x = np.arange(101, dtype=np.int32)
    _, *results = kernels.run("rings", x, 0 * x, 0 * x, 101, grid=(1, 3))
    np.testing.assert_array_equal(results, [x + np.repeat([0, 1000, 2000], [40, 32, 29])] * 2)


def test_printf(kernels, capfd):
    kernels.run("prints", 7)
    assert capfd.readouterr().out == f"core -7  1.75 {2**40} 7 ffffffff a 100%\n"


def test_generation_2_lacks_atomics_and_the_first_layer_leaves_names_free(cc, tmp_path):
    own = "struct float16 {}; __device__ void partition(), vload2_lm(); int primitive_cast;"
    (tmp_path / "k.xpu").write_text(
        f'#include "xpu/kernel/xtdk.h"\n{own}\n__global__ void k(int* p) {{ atomicadd(p, 1); }}'
    )
    errors = [line for line in cc("-c", "k.xpu", status=1).stderr.splitlines() if "error" in line]
    assert len(errors) == 1 and "k.xpu:3" in errors[0] and "atomicadd" in errors[0]
