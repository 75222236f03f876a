"""TensorFlow and Keras, in the environment that `.ci/run` makes for them."""

import pytest
from support import REPOSITORY, write
from training import PROGRAMS, probe

from memlint.sizes import MIB

pytestmark = pytest.mark.full


def estimate(*words):
    done = probe("estimate", *words, cwd=PROGRAMS / "frameworks")
    assert done.returncode == 0, done.err
    return done.report["estimate"]


@pytest.mark.parametrize(("model", "how"), [("mlp", "fit"), ("conv", "function"), ("lstm", "fit")])
def test_a_model_takes_about_as_much_as_in_pytorch(model, how):
    ours = estimate("--python", REPOSITORY / ".venv-tf", "twins.py", model, how)
    assert ours["peak_allocated"] == pytest.approx(estimate("twins_in_torch.py", model)["peak_allocated"], rel=0.3)


def test_an_eager_loop_is_resized_and_agrees_with_its_graph():
    eager, graph = (
        estimate("--python", REPOSITORY / ".venv-tf", "--batch-size", 4, "twins.py", "conv", how)
        for how in ("eager", "function")
    )
    assert eager["input_shape"] == [4, 128, 128, 3]
    assert eager["peak_allocated"] == pytest.approx(graph["peak_allocated"], rel=0.15)


def test_keras_on_torch_counts_its_optimizers_state_as_such(project):
    job = """
        import os
        os.environ["KERAS_BACKEND"] = "torch"
        import keras, numpy
        model = keras.Sequential([keras.Input((2048,)), keras.layers.Dense(2048, use_bias=False)])
        model.compile("adam", "mse")
        model.fit(*[numpy.zeros((3 * 8192, 2048), "float32")] * 2, batch_size=8192)
    """
    write(project, {"job.py": job})
    assert estimate(project / "job.py")["parts"]["optimizer"] == pytest.approx(32 * MIB, rel=0.01)


def test_a_loop_that_keeps_its_results_is_not_said_to_fit(project):
    job = """
        import tensorflow as tf
        weights = tf.Variable(tf.ones((256, 256)))
        project = tf.function(lambda x: x @ weights)
        losses, outputs = [], []
        for step in range(50_000):
            with tf.GradientTape() as tape:
                hidden = tf.ones((1024, 256)) @ weights
                loss = tf.reduce_mean(hidden)
            weights.assign_sub(tape.gradient(loss, weights))
            losses.append(loss)
        for step in range(50_000):
            outputs.append(project(tf.ones((1024, 256))))
    """
    write(project, {"job.py": job})
    result = probe("estimate", "--gpu", "t4", "--python", REPOSITORY / ".venv-tf", "job.py").report["estimate"]
    (reason,) = result["unseen"]
    assert result["fits"] == "unknown" and "job.py:12 keeps 1,048,576 more bytes" in reason
