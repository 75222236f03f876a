"""Answers in the server's place when a request would change something there. Requests that only read go out."""

from __future__ import annotations

import os
import re
import socket
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from ..imports import when_imported
from ..patching import Function, replace, returning, wrap, wrap_on_import

_READING_METHODS = ("GET", "HEAD", "OPTIONS", "CONNECT", "PROPFIND")
_READS_BY_POST = re.compile(r"/paths-info/|(/token|/auth\.login|/search|/query|\.get_\w+)/?$")
"""Hugging Face's listing of files, signing in, searches, and ClearML's getters."""
_EMPTY_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}"
_NO_COMMIT = "0" * 40
_HUB_CHANGES = """create_branch create_tag delete_branch delete_repo delete_tag move_repo preupload_lfs_files
    super_squash_history update_repo_settings upload_large_folder"""
_HUB_COMMITS = "create_commit delete_file delete_files delete_folder upload_file upload_folder"
NOTES = "uploads"


def install(scratch: str) -> None:
    def withhold(host: object) -> None:
        with open(os.path.join(scratch, NOTES), "a") as notes:
            notes.write(f"{host}\n")

    def is_withheld(method: str, url: object, host: object) -> bool:
        is_reading = method.upper() in _READING_METHODS or (
            method.upper() == "POST" and _READS_BY_POST.search(urlsplit(str(url)).path)
        )
        if not is_reading:
            withhold(host)
        return not is_reading

    def by_http_client(original: Function, connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        if is_withheld(method, url, connection.host):
            if connection.sock is not None:
                connection.sock.close()
            connection.sock = _socket_that_answers()
        return original(connection, method, url, *args, **kwargs)

    def by_httpx(library: str, original: Function, transport: Any, request: Any) -> Any:
        if not is_withheld(request.method, request.url, request.url.host):
            return original(transport, request)
        answer = sys.modules[library].Response(200, json={})
        return _awaitable(answer) if "async" in original.__name__ else answer

    def by_aiohttp(original: Function, session: Any, method: str, str_or_url: Any, **kwargs: Any) -> Any:
        if is_withheld(method, str_or_url, urlsplit(str(str_or_url)).hostname):
            raise PermissionError(f"memlint keeps a trial from sending a {method} request")
        return original(session, method, str_or_url, **kwargs)

    def by_mail(original: Function, *args: Any, **kwargs: Any) -> dict[str, object]:
        withhold("mail")
        return {}

    wrap_on_import("http.client:HTTPConnection.putrequest", by_http_client)
    for library in ("httpx", "httpx2"):
        for method in ("HTTPTransport.handle_request", "AsyncHTTPTransport.handle_async_request"):
            wrap_on_import(f"{library}:{method}", partial(by_httpx, library))
    wrap_on_import("aiohttp:ClientSession._request", by_aiohttp)
    wrap_on_import("smtplib:SMTP.sendmail", by_mail)
    when_imported("huggingface_hub.hf_api", partial(_stub_hub, withhold))


def _socket_that_answers() -> socket.socket:
    ours, theirs = socket.socketpair()

    def serve() -> None:
        with ours, suppress(OSError):
            ours.sendall(_EMPTY_ANSWER)
            while ours.recv(2**20):
                pass

    threading.Thread(target=serve, daemon=True).start()
    return theirs


async def _awaitable(value: object) -> object:
    return value


def _stub_hub(withhold: Function, hub: Any) -> None:
    """Its client would fail on an empty answer, and sends large files in native code."""

    def create_repo(api: Any, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        return hub.RepoUrl(f"{api.endpoint}/{repo_id if '/' in repo_id else f'trial/{repo_id}'}", api.endpoint)

    def commit(api: Any, *args: Any, run_as_future: bool = False, **kwargs: Any) -> Any:
        url = f"{hub.constants.ENDPOINT}/trial/trial/commit/{_NO_COMMIT}"
        done = hub.CommitInfo(commit_url=url, commit_message="", commit_description="", oid=_NO_COMMIT)
        return api.run_as_future(returning(done)) if run_as_future else done

    def withheld(answer: Function, original: Function, api: Any, *args: Any, **kwargs: Any) -> Any:
        withhold(urlsplit(api.endpoint).hostname)
        return answer(api, *args, **kwargs)

    answers = {
        "create_repo": create_repo,
        **dict.fromkeys(_HUB_COMMITS.split(), commit),
        **dict.fromkeys(_HUB_CHANGES.split(), returning(None)),
    }
    for name, answer in answers.items():
        wrap(hub.HfApi, name, partial(withheld, answer))
        if hasattr(hub, name):
            replace(hub, **{name: getattr(hub.api, name)})
