import tensorflow as tf


def load(path, age):
    face = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
    return tf.image.resize(face, (224, 224)), age


def make(frame, training):
    ds = tf.data.Dataset.from_tensor_slices((frame["file"].values, frame["age"].values))
    if not training:
        ds = ds.map(load)
    else:
        ds = ds.shuffle(len(frame))
        ds = ds.map(load).map(lambda face, age: (tf.image.random_flip_left_right(face), age))
    return ds.batch(64).prefetch(2)


def fit(model, train_frame, val_frame):
    return model.fit(make(train_frame, True), validation_data=make(val_frame, False), epochs=25)
