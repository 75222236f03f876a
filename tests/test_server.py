"""The language server, driven over the protocol."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import pytest
import pytest_lsp
from lsprotocol import types
from pygls.exceptions import JsonRpcRequestCancelled
from support import CASES, CLEAN, LEAKY, MARKER, files_of, write
from topic_programs import PROGRAMS

import memlint
from memlint.analysis import workspace
from memlint.server import analyst
from memlint.server.buffers import Buffer, Part

EVALUATE = (
    "import torch\n\n\ndef evaluate(model, loader):\n    model.eval()\n    for x in loader:\n        "
    "print(model(x).argmax())\n"
)
CALLER = "import torch\nfrom scoring import evaluate\n\n\ndef main(model, loader):\n    evaluate(model, loader)\n"
EVERYWHERE = types.Range(types.Position(0, 0), types.Position(99, 0))


class Editor:
    def __init__(self, client):
        self.client, self.versions = client, {}
        self.published, self.messages, self.registered = [], [], []

    def open(self, uri, text):
        self.versions[uri] = 1
        self.client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", 1, text))
        )

    def change(self, uri, text):
        self.versions[uri] += 1
        identifier = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        whole = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, [whole]))

    def close(self, uri):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))

    async def until(self, condition):
        for _ in range(6000):
            if condition():
                return
            await asyncio.sleep(0.01)
        raise AssertionError(f"never happened; the last publications were {self.published[-3:]}")

    def latest(self, uri):
        return next((each for each in reversed(self.published) if each.uri == uri), None)

    async def diagnostics(self, uri):
        """Those for the version that was last sent."""
        await self.until(lambda: self.latest(uri) and self.latest(uri).version == self.versions[uri])
        return list(self.latest(uri).diagnostics)

    async def expect(self, uri, *codes):
        await self.until(
            lambda: self.latest(uri) and tuple(each.code for each in self.latest(uri).diagnostics) == codes
        )

    async def actions(self, uri, only=None):
        context = types.CodeActionContext([], only=only)
        found = await self.client.text_document_code_action_async(
            types.CodeActionParams(types.TextDocumentIdentifier(uri), EVERYWHERE, context)
        )
        return {each.title: each for each in found}


@asynccontextmanager
async def editor_in(*roots, encoding="utf-16"):
    client = pytest_lsp.LanguageClient()
    editor = Editor(client)
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: editor.published.append(params))
    client.feature(types.WINDOW_SHOW_MESSAGE)(lambda params: editor.messages.append(params.message))
    client.feature(types.CLIENT_REGISTER_CAPABILITY)(lambda params: editor.registered.extend(params.registrations))
    await client.start_io(sys.executable, "-m", "memlint", "server")
    capabilities = types.ClientCapabilities(
        general=types.GeneralClientCapabilities(position_encodings=[encoding]),
        workspace=types.WorkspaceClientCapabilities(
            did_change_watched_files=types.DidChangeWatchedFilesClientCapabilities(True)
        ),
        notebook_document=types.NotebookDocumentClientCapabilities(types.NotebookDocumentSyncClientCapabilities()),
    )
    folders = [types.WorkspaceFolder(each.as_uri(), each.name) for each in roots]
    await client.initialize_session(types.InitializeParams(capabilities, workspace_folders=folders))
    try:
        yield editor
    finally:
        await client.shutdown_session()
        await client.stop()


def applied(text, action, uri):
    lines = text.splitlines(keepends=True)
    for edit in reversed(action.edit.changes[uri]):
        start, end = (sum(map(len, lines[: each.line])) + each.character for each in (edit.range.start, edit.range.end))
        text = text[:start] + edit.new_text + text[end:]
    return text


async def test_diagnostics_follow_the_text_and_go_when_the_file_closes(project):
    uri = (project / "train.py").as_uri()
    async with editor_in(project) as editor:
        editor.open(uri, LEAKY + "torch.autograd.Variable(x)\n")
        total, variable = await editor.diagnostics(uri)
        assert (total.code, total.severity, total.range.start.line) == ("MEM101", types.DiagnosticSeverity.Warning, 9)
        assert total.related_information[0].location.range.start.line == 6
        assert list(variable.tags) == [types.DiagnosticTag.Deprecated]
        editor.change(uri, CLEAN + "torch.cuda.empty_cache()")
        assert await editor.diagnostics(uri) == []
        editor.change(uri, LEAKY.replace("total += loss", "torch.cuda.empty_cache()"))
        assert [each.severity for each in await editor.diagnostics(uri)] == [types.DiagnosticSeverity.Information]
        editor.close(uri)
        await editor.expect(uri)


async def test_a_burst_of_changes_is_not_checked_change_by_change(project):
    uri = (project / "train.py").as_uri()
    async with editor_in(project) as editor:
        editor.open(uri, CLEAN)
        await editor.diagnostics(uri)
        for number in range(50):
            editor.change(uri, "\n" * number + LEAKY)
        assert (await editor.diagnostics(uri))[0].range.start.line == 9 + 49
        assert len(editor.published) < 10


async def test_an_unsaved_caller_clears_a_finding_in_another_file(project):
    write(project, {"scoring.py": EVALUATE, "main.py": CALLER})
    scoring, main = (project / "scoring.py").as_uri(), (project / "main.py").as_uri()
    async with editor_in(project) as editor:
        editor.open(scoring, EVALUATE)
        editor.open(main, CALLER)
        await editor.expect(scoring, "MEM201")
        editor.change(main, CALLER.replace("def main", "@torch.no_grad()\ndef main"))
        await editor.expect(scoring)
        editor.close(main)
        await editor.expect(scoring, "MEM201")


async def test_code_actions_and_hover(project):
    uri, text = (
        (project / "train.py").as_uri(),
        (LEAKY + EVALUATE + "torch.autograd.Variable(torch.ones(2))").replace("\n", "\r\n"),
    )
    async with editor_in(project) as editor:
        editor.open(uri, text)
        actions = await editor.actions(uri)
        assert "total += loss.item()\r\n" in applied(text, actions["MEM101: Add `.item()`"], uri)
        assert "@torch.no_grad()\r\ndef evaluate" in applied(
            text, actions["MEM201: Decorate `evaluate` with `torch.no_grad()` (unsafe)"], uri
        )
        (fix_all,) = (await editor.actions(uri, only=["source.fixAll"])).values()
        assert applied(text, fix_all, uri) == text.replace("+= loss", "+= loss.item()").replace(
            "torch.autograd.Variable(torch.ones(2))", "torch.ones(2)"
        )
        hover = await editor.client.text_document_hover_async(
            types.HoverParams(types.TextDocumentIdentifier(uri), types.Position(9, 10))
        )
        assert hover.contents.value.startswith("# MEM101 accumulated-graph")
        editor.change(uri, applied(text, actions["MEM101: Ignore on this line"], uri))
        await editor.expect(uri, "MEM201", "MEM203")


@pytest.mark.parametrize(("encoding", "width"), [("utf-8", 4), ("utf-16", 2), ("utf-32", 1)])
async def test_positions_are_in_the_negotiated_encoding(project, encoding, width):
    uri = (project / "train.py").as_uri()
    async with editor_in(project, encoding=encoding) as editor:
        editor.open(uri, "")
        editor.change(uri, "import torch\r\n\f\r\n# \u2028\r\nx = '😀'; torch.autograd.Variable(x)\r\n")
        (found,) = await editor.diagnostics(uri)
        assert (found.range.start.line, found.range.start.character) == (3, len("x = ''; ") + width)


async def test_half_typed_code_keeps_the_findings_and_adds_none(project):
    uri = (project / "train.py").as_uri()
    async with editor_in(project) as editor:
        editor.open(uri, LEAKY)
        await editor.diagnostics(uri)
        editor.change(uri, LEAKY.replace("    total = 0.0\n", "    total = 0.0\n    print((\n"))
        assert [(each.code, each.range.start.line) for each in await editor.diagnostics(uri)] == [("MEM101", 10)]
        assert await editor.actions(uri) == {}


async def test_no_document_takes_the_server_down(project):
    uri = (project / "train.py").as_uri()
    async with editor_in(project) as editor:
        editor.open(uri, LEAKY)
        for text in ["x = " + "[" * 50_000 + "]" * 50_000, "x = 1" + " + 1" * 50_000, "#" * 5 * 2**20, "\0"]:
            editor.change(uri, text)
            (refusal,) = await editor.diagnostics(uri)
            assert "too " in refusal.message or "NUL" in refusal.message
        editor.change(uri, LEAKY)
        await editor.expect(uri, "MEM101")


async def test_a_cancelled_request_loses_no_diagnostics(project):
    uri = (project / "train.py").as_uri()
    async with editor_in(project) as editor:
        editor.open(uri, CLEAN)
        await editor.diagnostics(uri)
        editor.change(uri, LEAKY * 500)
        hover = types.HoverParams(types.TextDocumentIdentifier(uri), types.Position(0, 0))
        request = asyncio.wrap_future(
            editor.client.protocol.send_request(types.TEXT_DOCUMENT_HOVER, hover, msg_id="slow")
        )
        # Once this is refused, the server has started on the hover.
        await asyncio.gather(editor.client.protocol.send_request_async("unknown/method"), return_exceptions=True)
        editor.client.cancel_request(types.CancelParams("slow"))
        with pytest.raises(JsonRpcRequestCancelled):
            await request
        assert len(await editor.diagnostics(uri)) == 500


async def test_each_root_has_its_configuration_which_reloads(tmp_path):
    write(tmp_path, {"a/memlint.toml": 'ignore = ["MEM101"]', "b/memlint.toml": 'ignor = ["MEM101"]'})
    first, second = (tmp_path / "a/train.py").as_uri(), (tmp_path / "b/train.py").as_uri()
    async with editor_in(tmp_path / "a", tmp_path / "b") as editor:
        for uri in (first, second, "untitled:Untitled-1"):
            editor.open(uri, LEAKY)
        await editor.expect(second, "MEM101")
        assert await editor.diagnostics(first) == await editor.diagnostics("untitled:Untitled-1") == []
        await editor.until(lambda: editor.messages and editor.registered)
        assert len(editor.messages) == 1 and "did you mean `ignore`" in editor.messages[0]
        write(tmp_path, {"a/memlint.toml": ""})
        event = types.FileEvent((tmp_path / "a/memlint.toml").as_uri(), types.FileChangeType.Changed)
        editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
        await editor.expect(first, "MEM101")
        await editor.expect("untitled:Untitled-1", "MEM101")


async def test_notebook_cells_form_one_module(project):
    uri = (project / "train.ipynb").as_uri()
    texts = {
        "cell:imports": "%pip install torch\nfrom torch.autograd import Variable as V",
        "cell:prose": "# Use",
        "cell:use": "x = V(y)\nV",
    }
    kinds = [types.NotebookCellKind.Code, types.NotebookCellKind.Markup, types.NotebookCellKind.Code]
    notebook = types.NotebookDocument(
        uri, "jupyter-notebook", 1, [types.NotebookCell(*each) for each in zip(kinds, texts, strict=True)]
    )
    cells = [types.TextDocumentItem(name, "python", 1, text) for name, text in texts.items()]
    async with editor_in(project) as editor:
        editor.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, cells))
        await editor.expect("cell:use", "MEM203")
        fix = (await editor.actions("cell:use"))["MEM203: Remove `Variable` (unsafe)"]
        assert applied(texts["cell:use"], fix, "cell:use") == "x = y.detach()\nV"
        change = types.NotebookDocumentCellContentChanges(
            types.VersionedTextDocumentIdentifier(2, "cell:imports"),
            [types.TextDocumentContentChangeWholeDocument("from tkinter import Variable as V")],
        )
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(text_content=[change]))
        editor.client.notebook_document_did_change(
            types.DidChangeNotebookDocumentParams(types.VersionedNotebookDocumentIdentifier(2, uri), event)
        )
        await editor.expect("cell:use")


async def test_a_file_has_the_same_findings_in_the_editor_alone_and_through_its_folder(tmp_path):
    programs = [*map(files_of, CASES), *(each.files for each in PROGRAMS if len(each.files) > 1)]
    async with editor_in(tmp_path) as editor:
        for number, marked in enumerate(programs):
            files, folder = {path: MARKER.sub("", text) for path, text in marked.items()}, tmp_path / str(number)
            write(folder, {"pyproject.toml": "", **files})
            of_folder = memlint.check(folder).findings
            for name, text in (each for each in files.items() if each[0].endswith(".py")):
                path = folder / name
                alone = memlint.check(path).findings
                assert alone == tuple(each for each in of_folder if os.path.samefile(each.path, path))
                editor.open(path.as_uri(), text)
                shown = [
                    (each.code, each.range.start.line + 1, each.range.start.character + 1)
                    for each in await editor.diagnostics(path.as_uri())
                ]
                assert shown == [(each.code, each.line, each.column) for each in alone]
                editor.close(path.as_uri())


def test_files_that_no_editor_reports_are_read_again_only_once_they_change(project, monkeypatch):
    write(project, {"scoring.py": EVALUATE, "main.py": CALLER, "pyproject.toml": ""})
    reads, read_source = [], workspace.read_source
    monkeypatch.setattr(workspace, "read_source", lambda path: reads.append(path) or read_source(path))
    monkeypatch.setattr(analyst, "_SECONDS_DISK_IS_TRUSTED", -1)
    server = analyst.Analyst()

    def codes_after_an_edit():
        (result,) = server.update([Buffer(project / "scoring.py", {None: Part("u", EVALUATE, 1)})], everything=False)
        return [each.code for each in result.findings]

    assert codes_after_an_edit() == codes_after_an_edit() == ["MEM201"]
    assert reads == [project / "main.py"]
    write(project, {"main.py": CALLER.replace("def main", "@torch.no_grad()\ndef main")})
    assert codes_after_an_edit() == []
    write(project, {"other.py": CALLER})
    assert codes_after_an_edit() == ["MEM201"]
