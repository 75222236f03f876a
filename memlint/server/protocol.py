"""Speaks the Language Server Protocol, and decides when to check."""

from __future__ import annotations

import asyncio
import gc
import hashlib
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from memlint.engine.discovery import absolute
from memlint.server.analyst import Analyst, Result
from memlint.server.answers import FIX_ALL, QUICK_FIX, Answers
from memlint.server.buffers import Buffer, Part
from memlint.version import VERSION

DEBOUNCE_SECONDS = 0.2
_CHECKS_BETWEEN_FULL_COLLECTIONS = 32
_T = TypeVar("_T")


class Server(LanguageServer):
    def __init__(self) -> None:
        python_cells = types.NotebookDocumentFilterWithNotebook("*", [types.NotebookCellLanguage("python")])
        # With incremental sync, pygls applies edits to the wrong line after a form feed.
        super().__init__(
            "memlint",
            VERSION,
            types.TextDocumentSyncKind.Full,
            types.NotebookDocumentSyncOptions([python_cells], save=True),
        )
        self._analyst = Analyst()
        self._worker = ThreadPoolExecutor(1)
        """All use of the analyst goes through it, so the protocol is never held up."""
        self._buffers: dict[str, Buffer] = {}
        self._changed: set[str] = set()
        self._disk_has_changed = False
        self._timer: asyncio.TimerHandle | None = None
        self._checks: set[asyncio.Task[None]] = set()
        self._checks_done = itertools.count(1)

    def note(self, uri: str | None, *, delay: float = 0, on_disk: bool = False) -> None:
        """A script or a notebook has changed, or something on disk has."""
        if uri is not None:
            before, after = self._buffers.get(uri), self._read(uri)
            self._buffers[uri] = after
            self._changed.add(uri)
            remaining = {each.uri for each in after.parts.values()}
            self._clear([each.uri for each in (before.parts.values() if before else ()) if each.uri not in remaining])
        self._disk_has_changed |= on_disk
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(delay, self._start_check)

    def close(self, uri: str) -> None:
        if (buffer := self._buffers.pop(uri, None)) is not None:
            self._clear([each.uri for each in buffer.parts.values()])
            self._worker.submit(self._analyst.close, buffer.path)
            self.note(None, on_disk=True)

    async def answer(self, uri: str, question: Callable[[Answers], _T]) -> _T | None:
        """About the text as it is now, also where the debounce has not run out."""
        await asyncio.shield(self._start_check())  # the check outlives a request that is cancelled
        buffer = next(
            (each for each in self._buffers.values() if any(part.uri == uri for part in each.parts.values())), None
        )

        def ask() -> _T | None:
            result = self._analyst.results.get(buffer.path) if buffer else None
            return question(self._answers(result)) if result and result.buffer is buffer else None

        return await asyncio.wrap_future(self._worker.submit(ask))

    def _answers(self, result: Result) -> Answers:
        return Answers(self._analyst, result, self.workspace.position_codec)

    def _start_check(self) -> asyncio.Task[None]:
        self._checks.add(task := asyncio.ensure_future(self._check()))
        task.add_done_callback(self._checks.discard)
        return task

    async def _check(self) -> None:
        buffers = [self._buffers[each] for each in sorted(self._changed) if each in self._buffers]
        everything, self._changed, self._disk_has_changed = self._disk_has_changed, set(), False
        if not buffers and not everything:
            return

        def work() -> list[tuple[Buffer, list[types.PublishDiagnosticsParams]]]:
            results = self._analyst.update(buffers, everything=everything)
            return [(each.buffer, list(self._answers(each).publications())) for each in results]

        for buffer, publications in await asyncio.wrap_future(self._worker.submit(work)):
            if any(each is buffer for each in self._buffers.values()):  # else it has changed again, or is closed
                for each in publications:
                    self.text_document_publish_diagnostics(each)
        self._worker.submit(gc.collect, 2 if next(self._checks_done) % _CHECKS_BETWEEN_FULL_COLLECTIONS == 0 else 0)
        while self._analyst.problems:
            self.window_show_message(
                types.ShowMessageParams(types.MessageType.Error, f"memlint: {self._analyst.problems.pop(0)}")
            )

    def _clear(self, uris: list[str]) -> None:
        for uri in uris:
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def _read(self, uri: str) -> Buffer:
        notebook = self.workspace.get_notebook_document(notebook_uri=uri)
        cells = enumerate(notebook.cells, 1) if notebook else []
        members: dict[int | None, str] = {
            number: cell.document for number, cell in cells if cell.kind == types.NotebookCellKind.Code
        }
        documents = {
            cell: self.workspace.text_documents.get(unquote(each))
            for cell, each in (members if notebook else {None: uri}).items()
        }
        parts = {
            cell: Part(each.uri, each.source, each.version)
            for cell, each in documents.items()
            if each and (cell is None or each.language_id == "python")
        }
        if uri.startswith("file:") and (path := to_fs_path(uri)):
            return Buffer(absolute(Path(path)), parts)
        # It has no file, and takes its settings from the first root.
        roots = [to_fs_path(each.uri) for each in self.workspace.folders.values()]
        name = f"untitled-{hashlib.sha256(uri.encode(errors='replace')).hexdigest()[:8]}"
        return Buffer(
            absolute(Path(next(filter(None, [*roots, self.workspace.root_path]), "."), name)), parts, is_untitled=True
        )


def serve() -> None:
    gc.disable()  # what an analysis leaves behind is collected once its findings are out
    server = Server()
    _follow_documents(server)
    _answer_requests(server)
    server.start_io()


def _follow_documents(server: Server) -> None:
    handlers: dict[str, Callable[[Any], None]] = {
        types.TEXT_DOCUMENT_DID_OPEN: lambda params: server.note(params.text_document.uri, on_disk=True),
        types.TEXT_DOCUMENT_DID_CHANGE: lambda params: server.note(params.text_document.uri, delay=DEBOUNCE_SECONDS),
        types.TEXT_DOCUMENT_DID_SAVE: lambda params: server.note(None, on_disk=True),
        types.TEXT_DOCUMENT_DID_CLOSE: lambda params: server.close(params.text_document.uri),
        types.NOTEBOOK_DOCUMENT_DID_OPEN: lambda params: server.note(params.notebook_document.uri, on_disk=True),
        types.NOTEBOOK_DOCUMENT_DID_CHANGE: lambda params: server.note(
            params.notebook_document.uri, delay=DEBOUNCE_SECONDS
        ),
        types.NOTEBOOK_DOCUMENT_DID_SAVE: lambda params: server.note(None, on_disk=True),
        types.NOTEBOOK_DOCUMENT_DID_CLOSE: lambda params: server.close(params.notebook_document.uri),
        types.WORKSPACE_DID_CHANGE_WATCHED_FILES: lambda params: server.note(
            None, delay=DEBOUNCE_SECONDS, on_disk=True
        ),
        types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: lambda params: server.note(None, on_disk=True),
        types.WORKSPACE_DID_CHANGE_CONFIGURATION: lambda params: server.note(None, on_disk=True),
        types.INITIALIZED: lambda params: _watch_files(server),
    }
    for method, handler in handlers.items():
        server.feature(method)(handler)


def _watch_files(server: Server) -> None:
    workspace = server.client_capabilities.workspace
    if workspace and workspace.did_change_watched_files and workspace.did_change_watched_files.dynamic_registration:
        watchers = [{"globPattern": f"**/{each}"} for each in ("*.py", "*.ipynb", "*baseline*.json", "*.toml")]
        registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, {"watchers": watchers})
        server.client_register_capability(types.RegistrationParams([registration]))


def _answer_requests(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([QUICK_FIX, FIX_ALL]))
    async def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        uri = params.text_document.uri
        return await server.answer(uri, lambda answers: answers.actions(uri, params.range, params.context.only)) or []

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        uri = params.text_document.uri
        return await server.answer(uri, lambda answers: answers.hover(uri, params.position))
