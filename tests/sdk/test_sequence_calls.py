from tests.sdk.building import PROGRAMS, STRICT, succeed


def test_the_calls_compile_as_frameworks_spell_them(sdk):
    succeed("g++", "-std=c++11", *STRICT, "-fsyntax-only", f"-I{sdk}/include", PROGRAMS / "sequence_calls.cc")
