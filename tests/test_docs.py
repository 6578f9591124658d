"""Runs the code of the README and the docs. A page is one script, in an empty folder.

The line before a block may be `<!-- not run -->`, or `<!-- file: NAME -->` to save the block.
Of a shell block, the `ch2o` commands are run, and Python and pytest on a saved file.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}
BLOCK = re.compile(r"^(?:<!-- ([^\n]*?) -->\n+)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def statements(page):
    saved = set()
    for note, language, text in BLOCK.findall(page.read_text("utf-8")):
        if note.startswith("file: "):
            saved.add(name := note.removeprefix("file: "))
            yield f"import pathlib; pathlib.Path({name!r}).parent.mkdir(exist_ok=True)"
            yield f"pathlib.Path({name!r}).write_text({text!r}, 'utf-8')"
        elif note != "not run" and language == "python":
            yield text
        elif note != "not run" and language in ("sh", "bash"):
            for line in text.replace("\\\n", " ").splitlines():
                if command := runnable(shlex.split(line, comments=True), saved):
                    yield f"import subprocess; subprocess.run({command!r}, check=True)"


def runnable(words, saved):
    match words:
        case ["ch2o", command, *_] if command != "install-chainer":
            return [sys.executable, "-m", *words]
        case ["pytest", file, *_] if file in saved:
            return [sys.executable, "-m", *words]
        case ["python", file, *rest] if file in saved:
            return [sys.executable, file, *rest]


def run_python(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if any(statements(page))])
def test_the_code_runs(name, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(statements(PAGES[name])), "utf-8")
    run_python("page.py", tmp_path)


def links(page):
    """The file and the anchor of each link within the project."""
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    for file, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)", prose):
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, anchor in links(PAGES[name]):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_page_is_listed():
    listed = {
        file.name for name in ("README.md", "CONTRIBUTING.md") for file, _ in links(PAGES[name])
    }
    assert PAGES.keys() - listed == {"README.md"}


@pytest.mark.parametrize("name", ["demo.py", "every_length.py"])
def test_the_examples_match_chainer(name, tmp_path):
    assert "largest error" in run_python(ROOT / "examples" / name, tmp_path)
