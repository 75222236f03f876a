"""Publishes a model and a run as scripts do, to the server whose address is given."""

import os
import sys

import torch

library, server = sys.argv[1:]
model = torch.nn.Linear(2, 2)
torch.save(model.state_dict(), "model.pt")

if library == "hub":
    import huggingface_hub
    import transformers

    print("downloaded", open(huggingface_hub.hf_hub_download("someone/model", "config.json")).read())
    torch.hub.download_url_to_file(f"{server}/weights.pt", f"{torch.hub.get_dir()}/checkpoints/weights.pt")
    config = transformers.GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1)
    gpt = transformers.GPT2LMHeadModel(config)
    gpt.push_to_hub("someone/trained", token="hf_" + "a" * 34)
    huggingface_hub.upload_file(path_or_fileobj="model.pt", path_in_repo="model.pt", repo_id="someone/trained")
    arguments = transformers.TrainingArguments("out", push_to_hub=True, hub_model_id="someone/trained", save_strategy="epoch")
    trainer = transformers.Trainer(gpt, arguments, train_dataset=[{"input_ids": [1], "labels": [1]}] * 8)
    trainer.train()
    trainer.push_to_hub()
elif library == "http":
    import urllib.request
    import httpx2

    print("downloaded", urllib.request.urlopen(f"{server}/config.json").read().decode())
    urllib.request.urlopen(f"{server}/webhook", b"x" * 2**22)
    httpx2.put(f"{server}/bucket/model.pt", content=b"weights").raise_for_status()
elif library == "wandb":
    import wandb

    os.environ.update(WANDB_BASE_URL=server, WANDB_MODE="online")
    wandb.login(key="a" * 40)
    run = wandb.init(project="trial", mode="online", settings=wandb.Settings(mode="online"))
    wandb.log({"loss": 1})
    run.log_artifact("model.pt", type="model")
    run.finish()
elif library == "mlflow":
    import mlflow

    mlflow.set_tracking_uri(server)
    mlflow.set_experiment("trial")
    with mlflow.start_run() as run:
        mlflow.log_metric("loss", 1)
        mlflow.log_artifact("model.pt")
    mlflow.MlflowClient(server).set_tag(run.info.run_id, "stage", "done")
    mlflow.MlflowClient(server).create_registered_model("trained")
elif library == "comet":
    os.environ.update(COMET_URL_OVERRIDE=f"{server}/clientlib/", COMET_API_KEY="a" * 25, COMET_START_ONLINE="1")
    import comet_ml

    for experiment in (comet_ml.start(online=True), comet_ml.Experiment(project_name="trial")):
        experiment.log_metric("loss", 1)
        experiment.log_model("trained", "model.pt")
        experiment.end()
elif library == "neptune":
    import base64
    import json
    import neptune
    import neptune_scale

    token = base64.b64encode(json.dumps({"api_address": server, "api_url": server, "api_key": "a"}).encode()).decode()
    run = neptune.init_run(project="some/trial", api_token=token, mode="sync")
    run["model"].upload("model.pt")
    run.stop()
    with neptune_scale.Run(project="some/trial", api_token=token, experiment_name="trial", mode="async") as run:
        run.log_metrics({"loss": 1}, step=1)
elif library == "clearml":
    os.environ.update({f"CLEARML_{each}_HOST": server for each in ("API", "WEB", "FILES")})
    os.environ.update(CLEARML_API_ACCESS_KEY="a", CLEARML_API_SECRET_KEY="a")
    import clearml

    task = clearml.Task.init("some", "trial")
    task.get_logger().report_scalar("loss", "training", 1, 0)
    task.upload_artifact("model", "model.pt")
    task.close()
elif library == "swanlab":
    os.environ.update(SWANLAB_API_HOST=server, SWANLAB_WEB_HOST=server, SWANLAB_API_KEY="a" * 21)
    import swanlab

    swanlab.init(project="trial", mode="online")
    swanlab.log({"loss": 1})
    swanlab.finish()
elif library == "trackio":
    import trackio

    trackio.init("trial", space_id="someone/dashboard")
    trackio.log({"loss": 1})
    trackio.finish()
print("reached the end")
