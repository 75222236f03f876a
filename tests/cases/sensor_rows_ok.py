import tensorflow as tf


def decode(line):
    *readings, failed = tf.io.decode_csv(line, record_defaults=[0.0] * 7)
    return tf.stack(readings), failed


def fit(path):
    with open(path) as table:
        lines = table.read().splitlines()[1:]
    rows = tf.data.Dataset.from_tensor_slices(lines).map(decode).shuffle(len(lines))
    model = tf.keras.Sequential([tf.keras.layers.Dense(32, activation="relu"), tf.keras.layers.Dense(1, activation="sigmoid")])
    model.compile("adam", "binary_crossentropy")
    model.fit(rows.batch(256), epochs=10)
    return model
