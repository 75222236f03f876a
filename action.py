"""The GitHub Action's second step. It runs where `action.yml` installed memlint, and only reads the checkout."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from memlint.engine.config import ConfigError
from memlint.engine.git import repository_of
from memlint.report.terminal import printable
from memlint.runtime.comparison import Limit
from memlint.runtime.launch import find_python

MEMLINT = (sys.executable, "-I", "-m", "memlint")
NO_ANSWER = 2
# Run by the training interpreter: where it imports from, and the folders that its packages were installed from.
LIST_IMPORT_FOLDERS = """
import importlib.metadata, json, os, sys, urllib.parse
records = (each.read_text("direct_url.json") for each in importlib.metadata.distributions())
urls = (urllib.parse.urlsplit(json.loads(each)["url"]) for each in records if each)
projects = [urllib.parse.unquote(each.path) for each in urls if each.scheme == "file"]
sources = [f"{each}/src" for each in projects if not os.path.exists(f"{each}/src/__init__.py")]
print(json.dumps(sys.path + sources + projects))
"""


class GitError(Exception):
    pass


def main() -> int:
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    try:
        checks, arguments = _switch("check"), _words("estimate")
        if not arguments and (not checks or _input("max-increase") or _input("base")):
            raise ConfigError("`check: false`, `max-increase` and `base` need the input `estimate`")
        status = _memlint("check", "--output-format", "github", *_words("check-args")) if checks else 0
        if arguments:
            with tempfile.TemporaryDirectory(dir=os.environ["RUNNER_TEMP"]) as scratch:
                status = max(status, _estimate(arguments, Path(scratch).resolve()))
    except ConfigError as error:
        _annotate("error", str(error))
        return NO_ANSWER
    return status


def _estimate(arguments: list[str], scratch: Path) -> int:
    python = os.path.abspath(find_python(_input("python") or "python3"))
    allows_unknown, limit = _switch("allow-unknown"), _input("max-increase")
    if limit:
        Limit.parse(limit)  # before the traces, which can take minutes
    before, after = scratch / "before.json", scratch / "after.md"
    options = ["--python", python, "--output-format", "markdown", "--output-file", str(after)]
    base_status = 0
    try:
        if _estimate_base(python, arguments, before):
            options += ["--compare", str(before)]
            if limit and json.loads(before.read_bytes())["estimate"]["fits"] == "unknown":
                _tell(
                    "warning", "The base's estimate is `unknown` and may be too low, so `max-increase` is not applied."
                )
            elif limit:
                options += ["--max-increase", limit]
    except GitError as error:  # a gate that can never reach its base must not pass for ever
        base_status = NO_ANSWER
        _annotate("error", str(error))
        _tell("error", "The base could not be fetched. Check `base`, or give the checkout `fetch-depth: 0`.")

    status = _memlint("estimate", *options, *arguments)
    if not after.exists():
        _tell("error", "There is no estimate. The step's log says why.")
        return NO_ANSWER
    print(report := after.read_text("utf-8"), flush=True)
    _summarise(report)
    if status == NO_ANSWER:
        _annotate("warning" if allows_unknown else "error", "The estimate is `unknown`. The job's summary says why.")
        return base_status if allows_unknown else status
    if status:
        _annotate("error", "The job does not fit, or its peak rose by more than `max-increase`. See the job's summary.")
    return max(status, base_status)


def _estimate_base(python: str, arguments: list[str], report: Path) -> bool:
    """True if `report` now holds the base's estimate. Otherwise the user has been told why not."""
    if not (revision := _base_revision()):
        _tell("notice", "This event has no base, so nothing is compared.")
        return False
    if (checkout := repository_of(Path.cwd())) is None:
        raise GitError("the working directory is not in a git repository")
    copy = report.parent / "base" / checkout.name
    _copy_revision(revision, checkout, copy)
    # Before the links, so that a virtual environment inside the checkout is not taken for the project's code.
    imports = _import_folders(python, checkout, copy)
    _link_data(checkout, copy)

    folder = copy / Path.cwd().relative_to(checkout)
    if folder.is_dir():
        print("::group::Estimate of the base", flush=True)
        options = ["--python", python, "--no-remedies", "--output-format", "json", "--output-file", str(report)]
        moved = [re.sub(rf"{re.escape(str(checkout))}(?=/|$)", lambda _: str(copy), each) for each in arguments]
        search_path = os.pathsep.join(filter(None, [*imports, os.environ.get("PYTHONPATH")]))
        variables = {**os.environ, "PYTHONPATH": search_path, "PWD": str(folder)}
        subprocess.run([*MEMLINT, "estimate", *options, *moved], cwd=folder, env=variables)
        print("::endgroup::", flush=True)
    if report.exists() and json.loads(report.read_bytes())["estimate"]:
        return True
    _tell("warning", "The job is new or fails on the base, so nothing is compared. The step's log says more.")
    return False


def _base_revision() -> str:
    if named := _input("base"):
        return "" if re.fullmatch("0{40,}", named) else named  # `github.event.before` of a new branch
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if "pull_request" not in event:
        return str(event.get("merge_group", {}).get("base_sha", ""))
    # The checkout is usually a trial merge, made on a base that can be newer than the event's.
    # A shallow clone shows a commit's parents only in its raw text.
    header = _git(Path.cwd(), "cat-file", "commit", "HEAD").partition("\n\n")[0]
    parents = re.findall(r"^parent (\w+)$", header, re.MULTILINE)
    is_trial_merge = parents[1:] == [event["pull_request"]["head"]["sha"]]
    return str(parents[0] if is_trial_merge else event["pull_request"]["base"]["sha"])


def _copy_revision(revision: str, checkout: Path, copy: Path) -> None:
    """Into a repository of its own, as a fetch or a worktree would change the checkout's `.git`."""
    copy.mkdir(parents=True)
    _git(copy, "init", "--quiet")
    fetch = ("fetch", "--quiet", "--no-tags", "--depth=1", "--end-of-options")
    try:
        commit = _git(checkout, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        _git(copy, *fetch, str(checkout), commit)
    except GitError:
        origin = _git(checkout, "config", "remote.origin.url")
        _git(copy, *fetch, origin, revision.removeprefix("origin/"), variables=_credentials(checkout))
    _git(copy, "checkout", "--quiet", "--detach", "FETCH_HEAD")


def _credentials(checkout: Path) -> dict[str, str]:
    """What `actions/checkout` left in the checkout's settings, as variables, so that no file or command shows it."""
    listed = _git(checkout, "config", "--local", "--includes", "--null", "--list").split("\0")
    settings = [each for each in listed if each.startswith(("http.", "credential.", "url.", "core.sshcommand"))]
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, setting in enumerate(settings):
        variables[f"GIT_CONFIG_KEY_{index}"], _, variables[f"GIT_CONFIG_VALUE_{index}"] = setting.partition("\n")
    return variables


def _import_folders(python: str, checkout: Path, copy: Path) -> list[str]:
    """The base's side of what is imported from the checkout. After `pip install -e .` both would run the new code."""
    done = subprocess.run([python, "-c", LIST_IMPORT_FOLDERS], cwd=copy.parent, capture_output=True, text=True)
    if done.returncode:
        raise ConfigError(f"{python} could not list its packages: {done.stderr.strip()}")
    folders = [Path(each).resolve() for each in json.loads(done.stdout.splitlines()[-1]) if each]
    copied = [copy / each.relative_to(checkout) for each in folders if each.is_relative_to(checkout)]
    return [str(each) for each in copied if each.is_dir()]


def _link_data(checkout: Path, copy: Path) -> None:
    """Gives the base what a commit does not hold: files that earlier steps made, submodules and Git LFS's files."""
    untracked = _git(checkout, "ls-files", "-z", "--others", "--directory").split("\0")
    large = _git(checkout, "ls-files", "-z", ":(attr:filter=lfs)").split("\0")
    staged = _git(checkout, "ls-files", "-z", "--stage").split("\0")
    submodules = [each.partition("\t")[2] for each in staged if each.startswith("160000 ")]
    for name in filter(None, [*large, *submodules]):
        with suppress(OSError):  # the base has no pointer file or empty folder there
            (os.rmdir if name in submodules else os.unlink)(copy / name)
    for name in filter(None, [*large, *submodules, *untracked]):
        with suppress(FileExistsError, NotADirectoryError):  # the base has a file in place of its folder
            _link(checkout / name, copy / name)


def _link(source: Path, link: Path) -> None:
    if source.name == "__pycache__":
        return
    if not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(source)
    elif source.is_dir() and link.is_dir() and not link.is_symlink():  # only the base tracks files in this folder
        for each in source.iterdir():
            _link(each, link / each.name)


def _git(folder: Path, *arguments: str, variables: dict[str, str] | None = None) -> str:
    # In a container job, the checkout belongs to another user.
    command = ["git", "-c", "safe.directory=*", *arguments]
    no_extras = {"GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_LFS_SKIP_SMUDGE": "1"}
    done = subprocess.run(command, cwd=folder, env=os.environ | no_extras | (variables or {}), capture_output=True)
    if done.returncode:
        raise GitError(f"git {arguments[0]} failed: {' '.join(os.fsdecode(done.stderr).split())}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def _memlint(*arguments: str) -> int:
    status = subprocess.run([*MEMLINT, *arguments]).returncode
    return status if status >= 0 else 128 - status  # a death by a signal must not lose to 0 in `max`


def _input(name: str) -> str:
    return os.environ[f"INPUT_{name.upper().replace('-', '_')}"].strip()


def _switch(name: str) -> bool:
    if (text := _input(name).lower()) not in ("true", "false"):
        raise ConfigError(f"the input `{name}` takes `true` or `false`, not `{_input(name)}`")
    return text == "true"


def _words(name: str) -> list[str]:
    try:
        return shlex.split(_input(name).replace("\\\n", ""))
    except ValueError as error:
        raise ConfigError(f"the input `{name}` cannot be split into words: {str(error).lower()}") from None


def _tell(level: str, sentence: str) -> None:
    _annotate(level, sentence)
    _summarise(f"> {sentence}\n")


def _annotate(level: str, text: str) -> None:
    print(f"::{level} title=memlint::{printable(text).replace('%', '%25')}", flush=True)


def _summarise(markdown: str) -> None:
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as summary:
        print(markdown, file=summary)


if __name__ == "__main__":
    sys.exit(main())
