"""Every `python` block in the manual runs as written. Fragments are fenced as `py`.

A `cpp`, `python` or `csv` block that starts with a file's name is that file, for the samples of its page. In a
`console` block each command runs, and each other line must be in their output, with `...` for what is left out.
"""

import importlib.util
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import command, python

ROOT = Path(__file__).resolve().parent.parent
PATHS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = {page.name: page.read_text() for page in PATHS}
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def blocks(language):
    fenced = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return {f"{page}-{n}": text for page in PAGES for n, text in enumerate(fenced.findall(PAGES[page]), 1)}


SAMPLES, SOURCES, SESSIONS = map(blocks, ("python", "cpp", "console"))


def write_sources(request, sample, folder):
    for name, text in SOURCES.items():
        if name.rpartition("-")[0] == sample.rpartition("-")[0] and (file := re.match(r"// (\w+\.\w+)\n", text)):
            request.getfixturevalue("clang")
            (folder / file[1]).write_text(text)
    for name, text in (*SAMPLES.items(), *blocks("csv").items()):
        if name.rpartition("-")[0] == sample.rpartition("-")[0] and (file := re.match(r"# (\w+\.\w+)\n", text)):
            (folder / file[1]).write_text(text)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.slow
def test_a_sample_runs(name, tmp_path, request, monkeypatch):
    write_sources(request, name, tmp_path)
    for extra in re.findall(r"^import (onnx|torch)\b", SAMPLES[name], re.MULTILINE):
        if not importlib.util.find_spec(extra):
            pytest.skip(f"needs the {extra} extra")
    if "init_process_group" in SAMPLES[name]:  # It plays one rank alone, as its page shows.
        monkeypatch.delenv("MASTER_ADDR", raising=False)
        monkeypatch.setenv("WORLD_SIZE", "1024")
        monkeypatch.setenv("XPUSIM_TIMING_ONLY", "1")
    script = tmp_path / "sample.py"
    script.write_text(SAMPLES[name])
    result = python(*(["-m", "pytest"] if "def test_" in SAMPLES[name] else []), script, cwd=tmp_path)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stdout + result.stderr


@pytest.mark.parametrize("name", SESSIONS)
@pytest.mark.slow
def test_a_session_prints_what_it_shows(name, tmp_path, request):
    write_sources(request, name, tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    if "$ xpusim cc " in SESSIONS[name]:
        request.getfixturevalue("clang")
    output = ""
    for line in SESSIONS[name].splitlines():
        if line.startswith("$ xpusim "):
            result = command(*shlex.split(line)[2:], cwd=tmp_path)
            output = (result.stdout + result.stderr).replace(f"{tmp_path}/", "")
        else:
            assert re.search(".*".join(map(re.escape, line.split("..."))), output), output


@pytest.mark.parametrize("page", PATHS, ids=PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCED.sub("", target.read_text()), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}, file


def without_code(page):
    return re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))


def test_the_contents_list_every_page():
    assert {*re.findall(r"\]\(([\w-]+\.md)\)", PAGES["index.md"])} == {*PAGES} - {"README.md", "index.md"}
