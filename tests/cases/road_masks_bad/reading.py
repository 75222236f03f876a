import tensorflow as tf


def read_png(path, channels):
    return tf.io.decode_png(tf.io.read_file(path), channels=channels)


def load_pair(image_path, mask_path):
    image = tf.image.resize(read_png(image_path, 3), (512, 1024)) / 255.0
    mask = tf.image.resize(read_png(mask_path, 1), (512, 1024), method="nearest")
    return image, mask
