import tensorflow as tf


def parse(record):
    example = tf.io.parse_single_example(record, {"jpeg": tf.io.FixedLenFeature([], tf.string)})
    return tf.image.resize(tf.io.decode_jpeg(example["jpeg"], channels=3), (128, 128))


def tiles(pattern, batch_size=32):
    shards = tf.io.gfile.glob(pattern)
    ds = tf.data.Dataset.from_tensor_slices(shards).shuffle(len(shards))
    ds = ds.interleave(tf.data.TFRecordDataset, cycle_length=8)
    ds = ds.map(parse, num_parallel_calls=tf.data.AUTOTUNE)
    ds = ds.shuffle(4 * batch_size)
    return ds.batch(batch_size).prefetch(2)
