from glob import glob

import tensorflow as tf

from reading import load_pair


def train(model, folder):
    images, masks = sorted(glob(f"{folder}/images/*.png")), sorted(glob(f"{folder}/masks/*.png"))
    pairs = tf.data.Dataset.from_tensor_slices((images, masks)).map(load_pair)
    batches = pairs.shuffle(pairs.cardinality()).batch(4)  # expect: tf-shuffle-after-decode
    model.fit(batches.prefetch(2), epochs=60)
