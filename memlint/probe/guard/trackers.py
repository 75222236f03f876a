"""Turns experiment trackers off, also where the script's own arguments ask for them to be online."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

from ..patching import Function, wrap_on_import

_VARIABLES = {
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "COMET_START_ONLINE": "false",
    "COMET_AUTO_LOG_DISABLE": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_FORCED_ARGUMENTS: dict[str, dict[str, object]] = {
    "wandb:init": {"mode": "disabled"},
    "comet_ml:start": {"online": False, "mode": "create", "experiment_key": None},
    "comet_ml:Experiment.__init__": {"disabled": True},
    "comet_ml:ExistingExperiment.__init__": {"disabled": True},
    "neptune:Run.__init__": {"mode": "debug"},
    "neptune:Model.__init__": {"mode": "debug"},
    "neptune:ModelVersion.__init__": {"mode": "debug"},
    "neptune_scale:Run.__init__": {"mode": "disabled"},
    "swanlab:init": {"mode": "disabled"},
    "trackio:init": {"space_id": None},
}
_SIGN_INS = ("wandb:login", "comet_ml:login", "swanlab:login")


def install(scratch: str) -> None:
    os.environ.update(_VARIABLES)
    for name in ("TRACKIO_SPACE_ID", "TRACKIO_DATASET_ID", "TRACKIO_SERVER_URL", "MLFLOW_RUN_ID"):
        os.environ.pop(name, None)
    for target, arguments in _FORCED_ARGUMENTS.items():
        wrap_on_import(target, partial(_with_arguments, arguments))
    for target in _SIGN_INS:
        wrap_on_import(target, lambda *args, **kwargs: True)
    store = Path(scratch, "tmp", "mlruns").as_uri()
    wrap_on_import(
        "mlflow.tracking._tracking_service.utils:_get_store", lambda original, *args, **kwargs: original(store)
    )
    wrap_on_import("clearml:Task.init", _offline_task)


def _with_arguments(forced: dict[str, object], original: Function, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **{**kwargs, **forced})


def _offline_task(original: Function, *args: Any, **kwargs: Any) -> Any:
    task = original.__self__  # type: ignore[attr-defined]
    task.set_offline(True)
    task._report_subprocess_enabled = False  # `close` can wait for that process for ever
    return original(*args, **kwargs)
