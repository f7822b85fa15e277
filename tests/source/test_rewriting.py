"""What happens to preprocessed text before clang compiles it."""

import pytest

from xpusim.cluster.source.names import plain_name
from xpusim.cluster.source.rewriting import rewrite

DEVICE, GLOBAL, HOST = (f"__attribute__(({side}))" for side in ("device", "global", "host"))
MNEMONICS = f"namespace xpusim_asm {{ {DEVICE} void load_w(int&, void*); {DEVICE} void move(int&, int); }}\n"


def on_device(text):
    return rewrite(text, for_device=True, launches_give_codes=False)


@pytest.mark.parametrize(
    "marked",
    [
        f"@size_t {DEVICE} f(@size_t); size_t g(size_t);",
        f"template <size_t N> {DEVICE} void A<N>::f(@ptrdiff_t d) {{ @size_t(d); Other::size_t x; }} size_t after;",
        f'{GLOBAL} void k(size_t n) {{ @size_t i; f("size_t }}", \'}}\', 1\'000, R"x()" }})x"); @size_t j; }} size_t',
        f"struct S {{ size_t member; {DEVICE} S() : a{{1}}, b(2) {{ @size_t i; }} size_t other; }};",
        f"void host() {{ size_t a; run([] {DEVICE} (int) {{ @size_t b; }}, size_t(1)); }}",
        '# 1 "a.h" 3\n__attribute__((noinline, __device__)) void f(@size_t);\n# 1 "b.h" 3\nsize_t g();',
    ],
)
def test_only_device_code_is_narrowed(marked):
    text = marked.replace("@", "")
    assert on_device(text) == marked.replace("@", "__xpu_")
    assert rewrite(text, for_device=False, launches_give_codes=False) == text


def test_a_narrowed_type_loses_its_namespace():
    assert on_device(f"{DEVICE} void f(std::size_t, const ::size_t);").endswith("(__xpu_size_t, const ::__xpu_size_t);")


@pytest.mark.parametrize(
    "marked",
    [
        "int r = «::a::k<std::pair<int, A<B<(1 > 2)>>>, 4>\n<<<n >> 1, f(2), s>>>(x, g(y))»;",
        "if (c) «(*p)<<<1, 2>>>()»; else «table[i].k<<<1, 2>>>()»;",
        "return «T::template k<int><<<1, 2>>>()» != 0;",
        "CHECK(«pick(1)<<<1, 2>>>(«k<<<3, 4>>>()»)»);",
        'friend S& operator<<<T>(S&, T); const char* s = "k<<<1, 2>>>()";',
    ],
)
def test_a_launch_gives_its_code(marked):
    text = marked.replace("«", "").replace("»", "")
    wanted = marked.replace("«", "(").replace("»", ", ::xpusim_launch_code())")
    assert rewrite(text, for_device=False, launches_give_codes=True) == wanted


def test_assembly_becomes_calls_on_its_first_line():
    statement = 'asm volatile("load.w vr0{mr1}, 4(%[p])\\n\\t"\n"move %0, -1"\n: "=r"(a[0]) : [p] "r"(b + 1) : "vr0");'
    lines = on_device(f"{MNEMONICS}{DEVICE} void f() {{\n{statement}\nlast(); }}").splitlines()
    assert "auto& __operand0 = ( a [ 0 ] );" in lines[2] and "auto __operand1 = ( b + 1 );" in lines[2]
    assert "load_w(__vr0, (char*)__operand1 + 4); ::xpusim_asm::move(__operand0, -1);" in lines[2]
    assert lines[5:] == ["last(); }"]


def test_the_hosts_assembly_stays():
    text = f'void f() {{ asm("nop"); }} {HOST} {DEVICE} void g() {{ asm("pause"); }} int h() asm("label");'
    assert rewrite(text, for_device=False, launches_give_codes=False) == text


@pytest.mark.parametrize("symbol", ["k2", "_Z2k24Kind", "_ZL2k2i", "_ZN12_GLOBAL__N_12k2Ev", "_ZN4xpu22k2I1AEEvT_"])
def test_a_kernel_goes_by_its_own_name(symbol):
    assert plain_name(symbol) == "k2"
