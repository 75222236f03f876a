"""A trial uploads nothing and shows no secret, and its downloads still work."""

import http.server
import threading

import pytest
from support import run_cli, write
from training import PROGRAMS, probe

from memlint.masking import masked

CONTENT = b'{"model_type": "gpt2"}'
TOKEN = "hf_" + "aB3" * 11


@pytest.fixture
def server():
    """It answers on loopback, and notes every request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            requests.append((self.command, self.path))
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            is_found = self.command not in ("GET", "HEAD") or self.path.endswith(("config.json", "weights.pt"))
            self.send_response(200 if is_found else 404)
            for name, value in {"ETag": '"abc"', "X-Repo-Commit": "c" * 40, "Content-Length": len(CONTENT)}.items():
                self.send_header(name, value)
            if not is_found:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            self.wfile.write(CONTENT * (self.command != "HEAD"))

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests = requests = []
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


def publish(project, server, library, *flags, **variables):
    home = {"HOME": str(project / "home"), "HF_ENDPOINT": server.url, "no_proxy": "127.0.0.1"}
    done = probe("run", *flags, PROGRAMS / "guard/uploads.py", library, server.url, env=home | variables)
    assert "reached the end" in done.err, done.err
    return done, [each for each in server.requests if each[0] not in ("GET", "HEAD")]


def test_requests_that_change_something_are_kept_back_unless_the_guard_is_off(project, server):
    done, changes = publish(project, server, "http")
    assert changes == [] and f"downloaded {CONTENT.decode()}" in done.err and "2 uploads, to 127.0.0.1" in done.err
    assert publish(project, server, "http", "--no-write-guard")[1] == [
        ("POST", "/webhook"),
        ("PUT", "/bucket/model.pt"),
    ]


@pytest.mark.parametrize("no_mounts", ["", "1"], ids=["mounts", "python"])
@pytest.mark.full
def test_nothing_is_pushed_to_a_hub_and_only_its_downloads_stay(project, server, no_mounts):
    done, changes = publish(project, server, "hub", MEMLINT_NO_MOUNTS=no_mounts)
    assert changes == [] and f"downloaded {CONTENT.decode()}" in done.err
    cache = project / "home/.cache"
    assert (cache / f"huggingface/hub/models--someone--model/snapshots/{'c' * 40}/config.json").read_bytes() == CONTENT
    assert (cache / "torch/hub/checkpoints/weights.pt").read_bytes() == CONTENT
    assert sorted(each.name for each in project.iterdir()) == ["home", "pyproject.toml"]


@pytest.mark.full
@pytest.mark.parametrize("no_mounts", ["", "1"], ids=["mounts", "python"])
@pytest.mark.parametrize("library", ["wandb", "mlflow", "comet", "neptune", "clearml", "swanlab", "trackio"])
def test_trackers_that_are_asked_to_be_online_register_nothing(project, server, library, no_mounts):
    assert publish(project, server, library, MEMLINT_NO_MOUNTS=no_mounts)[1] == []
    assert [each.name for each in project.iterdir()] == ["pyproject.toml"]


@pytest.mark.parametrize(
    "text",
    [
        f"401 for token {TOKEN}",
        "train.py --hub_token hunter2hunter2 --lr 1",
        "train.py --wandb-api-key=hunter2hunter2",
        "Command '['aws', '--password', 'hunter2hunter2']' returned 1",
        "cannot reach postgres://me:hunter2hunter2@db/runs",
        "GET https://store/model?X-Amz-Signature=hunter2hunter2&a=1",
        "Namespace(api_key='hunter2hunter2', lr=1)",
        "Authorization: Bearer hunter2hunter2hunter2",
    ],
)
def test_secrets_are_masked(text):
    assert "***" in masked(text) and "hunter2" not in masked(text) and TOKEN not in masked(text)


@pytest.mark.parametrize("text", ["--pad-token <pad> --label-key label --max-tokens 512", "KeyError: 'hf_device_map'"])
def test_what_only_looks_like_a_secret_stays(text):
    assert masked(text) == text


@pytest.mark.parametrize(("command", "form"), [("run", "html"), ("estimate", "json")])
def test_no_report_shows_the_secrets_in_an_exception(project, command, form):
    write(project, {"job.py": "import os, sys\nraise ValueError([sys.argv[2], os.environ['MY_KEY'], sys.argv[3]])"})
    secrets = ["hunter2hunter2", TOKEN]
    done = run_cli(command, "--output-format", form, "job.py", "--token", *secrets, env={"MY_KEY": "opensesame"})
    assert "ValueError" in done.out and not any(each in done.out + done.err for each in [*secrets, "opensesame"])
