import pathlib

import tensorflow as tf

root = pathlib.Path("data/herbarium")
image_count = len(list(root.glob("*/*.jpg")))
species = sorted(folder.name for folder in root.iterdir())


def process_path(path):
    label = tf.argmax(tf.cast(tf.strings.split(path, "/")[-2] == species, tf.int32))
    image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
    return tf.image.resize(image, [380, 380]), label


ds = tf.data.Dataset.list_files(str(root / "*/*.jpg"), shuffle=False)
ds = ds.map(process_path, num_parallel_calls=tf.data.AUTOTUNE)
ds = ds.shuffle(buffer_size=image_count)  # expect: tf-shuffle-after-decode
ds = ds.batch(32).prefetch(tf.data.AUTOTUNE)

model = tf.keras.applications.EfficientNetB4(weights=None, classes=len(species))
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(ds, epochs=15)
