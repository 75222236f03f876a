import tensorflow as tf

NUM_TRAIN_EXAMPLES = 112_120
FEATURES = {"png": tf.io.FixedLenFeature([], tf.string), "findings": tf.io.FixedLenFeature([14], tf.float32)}


def parse(record):
    example = tf.io.parse_single_example(record, FEATURES)
    scan = tf.image.decode_png(example["png"], channels=1)
    return tf.image.resize(scan, (1024, 1024)) / 255.0, example["findings"]


def input_fn(pattern, training, batch_size=8):
    dataset = tf.data.TFRecordDataset(tf.io.gfile.glob(pattern))
    dataset = dataset.map(parse, num_parallel_calls=8)
    if training:
        dataset = dataset.shuffle(NUM_TRAIN_EXAMPLES).repeat()  # expect: tf-shuffle-after-decode
    return dataset.batch(batch_size).prefetch(1)
