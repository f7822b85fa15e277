"""Takes one source file through clang. A `.xpu` file is preprocessed, rewritten and compiled for each side."""

import os
import re
import subprocess
import sys
from pathlib import Path

from xpusim.cluster.source.clang import Clang
from xpusim.cluster.source.diagnostics import Diagnostics
from xpusim.cluster.source.image import Image
from xpusim.cluster.source.options import Options, Source, Stage
from xpusim.cluster.source.rewriting import rewrite

PRELUDE = "xpu/xpusim/prelude.h"

# The bitcode keeps every access, name and line of the source, and nothing is undefined that the card defines.
_DEVICE_FLAGS = (
    *(
        "-O1",
        "-Xclang",
        "-disable-llvm-passes",
        "-Xclang",
        "-no-enable-noundef-analysis",
        "-Xclang",
        "-fcuda-is-device",
    ),
    *("-g", "-fstandalone-debug", "-fno-discard-value-names", "-fno-stack-protector", "-fno-math-errno"),
    *("-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-finite-loops", "-emit-llvm", "-c"),
    *("-Xclang", "-target-feature", "-Xclang", "+avx512f"),  # So vectors are passed as values. No host needs it.
)
# Of the user's flags, only those for the language and its diagnostics reach the device's code.
_ALSO_FOR_DEVICE = re.compile(
    r"-(std=|W(?![alp],)|w$|ansi|pedantic|f(no-)?(diagnostics|color|caret|show|error-limit|template|constexpr|bracket"
    r"|(un)?signed-char|char8_t|short-enums|exceptions|rtti|ms-extensions|permissive|(debug|file)-prefix-map))"
)
_XPU_WARNINGS = (
    "-Wno-unknown-warning-option",
    *("-Wno-psabi", "-Wno-vla-extension", "-Wno-vla-cxx-extension"),  # Wide vectors and such arrays are the language.
    # Clang holds these back inside a macro, but cannot see the macros of preprocessed text.
    *("-Wno-parentheses-equality", "-Wno-self-assign", "-Wno-constant-logical-operand", "-Wno-gnu-line-marker"),
)
_STAGE_FLAGS = {Stage.SYNTAX: "-fsyntax-only", Stage.ASSEMBLY: "-S"}


class Compilation:
    """The compilation of one source file, which keeps its intermediate files in `scratch`."""

    def __init__(self, source: Source, options: Options, clang: Clang, sdk: Path, scratch: Path) -> None:
        self._source, self._options, self._clang, self._sdk, self._scratch = source, options, clang, sdk, scratch
        self._diagnostics = Diagnostics()
        self._driver = [*clang.command, "-Qunused-arguments", *["-fcolor-diagnostics"] * sys.stderr.isatty()]
        is_c = source.language == "c"
        standards = [flag for flag in options.flags if flag.startswith("-std=")]
        flags = [flag for flag in options.flags if flag not in standards or ("++" in flag) != is_c]
        if source.language == "xpu":  # Clang's own default differs between C++ and CUDA.
            flags.insert(0, "-std=gnu++17")
        # Line tables come last unless the user asks for more, since a finding needs them for its place.
        has_debug_level = any(re.fullmatch(r"-g(\d|gdb\d?|dwarf.*)?", flag) for flag in flags)
        self._flags = ["-fPIC", *flags, *["-gline-tables-only"] * (not has_debug_level)]
        self.rules: list[Path] = []
        """What each pass depends on, if that was asked for."""

    def run(self) -> Path:
        """The result of the stage that the options ask for. Stages that have none leave no file there."""
        stage, output = self._options.stage, self._scratch / "output.o"
        action = "-E" if stage <= Stage.PREPROCESS else _STAGE_FLAGS.get(stage, "-c")
        if self._source.language != "xpu":
            self._read_source(self._source.language, output, action)
            return output
        has_device_side = not self._options.is_host_only
        if stage <= Stage.PREPROCESS:
            if has_device_side and self._options.dependencies.wanted:
                self._preprocess(for_device=True)
            return self._preprocess(for_device=False)
        embedding = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(self._image())] if has_device_side else []
        self._compile(output, [*self._flags, *embedding, action], for_device=False)
        return output

    def _image(self) -> Path:
        from xpusim.cluster.source.undefined import undefined_calls  # Only a device pass pays for loading LLVM.

        bitcode, image = self._scratch / "device.bc", self._scratch / "image"
        self._compile(bitcode, [*filter(_ALSO_FOR_DEVICE.match, self._flags), *_DEVICE_FLAGS], for_device=True)
        if errors := undefined_calls(bitcode.read_bytes()):
            self._diagnostics.fail(errors)
        image.write_bytes(Image(bitcode.read_bytes(), self._options.generation, self._options.fixes_fences).packed())
        return image

    def _read_source(self, language: str, output: Path, *flags: str) -> None:
        command = [*self._driver, *flags, *self._flags, "-isystem", str(self._sdk / "include")]
        if (dependencies := self._options.dependencies).wanted:
            self.rules.append(output.with_suffix(".d"))
            command += ["-MD" if dependencies.has_system_headers else "-MMD", "-MT", "_", "-MF", str(self.rules[-1])]
        self._diagnostics.run([*command, "-x", language, self._source.path, "-o", str(output)])

    def _preprocess(self, *, for_device: bool) -> Path:
        """Preprocess one side as plain C++, so that no header takes this for a real CUDA compiler."""
        generation = self._options.generation
        side = f"__arch_xpu{generation}__" if for_device else "__xpu_on_host__"
        macros = [f"-D{macro}" for macro in ("__xpu__", f"__xpu_subarch__={generation}", side)]
        output = self._scratch / ("device.ii" if for_device else "host.ii")
        self._read_source("c++", output, "-E", "-Wno-unknown-warning-option", *macros, "-include", PRELUDE)
        return output

    def _compile(self, output: Path, flags: list[str], *, for_device: bool) -> None:
        path = self._preprocess(for_device=for_device)
        text = os.fsdecode(path.read_bytes())
        text = rewrite(text, for_device=for_device, launches_give_codes=self._options.launches_give_codes)
        path.write_bytes(os.fsencode(text))
        as_cpp = [*self._driver, *flags, *_XPU_WARNINGS, "-x", "c++-cpp-output", str(path), "-o", str(output)]
        arguments = ["cuda-cpp-output" if word == "c++-cpp-output" else word for word in self._front_end(as_cpp)]
        self._diagnostics.run([*self._clang.program, *arguments])

    def _front_end(self, command: list[str]) -> list[str]:
        """The flags that clang's driver would give its front end for a C++ `command`.

        They change with each version, so we ask. We cannot ask about CUDA, since that driver insists on a GPU.
        """
        said = os.fsdecode(subprocess.run([*command, "-###"], capture_output=True).stderr)
        job = re.search(r'^ ".*?("-cc1" .*)', said, re.MULTILINE)
        if not job:
            self._diagnostics.fail(said)
        return [re.sub(r"\\(.)", r"\1", word) for word in re.findall(r'"((?:\\.|[^"\\])*)"', job[1])]
