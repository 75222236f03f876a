import tensorflow as tf


def decode_label(path):
    return path, tf.strings.to_number(tf.strings.split(path, "/")[-2], tf.int32)


def load_image(path, label):
    image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
    return tf.image.resize(image, (299, 299)), label


def make_dataset(paths, batch_size):
    ds = tf.data.Dataset.from_tensor_slices(paths)
    ds = ds.map(decode_label)
    ds = ds.shuffle(len(paths))
    ds = ds.map(load_image, num_parallel_calls=tf.data.AUTOTUNE)
    return ds.batch(batch_size).prefetch(2)
