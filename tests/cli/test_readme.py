import re
import shlex
import shutil

from PIL import Image


def test_the_readmes_commands_run(run, tmp_path, request):
    root = request.config.rootpath
    shutil.copytree(root / "examples", tmp_path / "examples")
    blocks = re.findall(r"```(\w+)\n(.*?)```", (root / "README.md").read_text(), re.DOTALL)
    lines = [
        line.removeprefix("scripts/run ") for language, text in blocks if language == "sh" for line in text.splitlines()
    ]
    assert [line for line in lines if not line.startswith("rawlift ")] == ["pytest"]
    for line in (line for line in lines if line != "pytest"):
        assert run(*shlex.split(line, comments=True)[1:]).status == 0, line
    names = {}
    exec("".join(text for language, text in blocks if language == "python"), names)
    assert names["large"].shape[1::-1] == Image.open(tmp_path / "up.png").size == (1200, 800)
    assert [path.name for path in (tmp_path / "big").iterdir()] == ["noisy-dng-rawlift-x2.dng"]


def test_the_docs_links_lead_somewhere(request):
    root = request.config.rootpath
    for page in [*root.glob("*.md"), *root.glob("docs/*.md"), *root.glob("examples/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page}: {name}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], f"{page}: {anchor}"
