import tensorflow as tf


class SongFeed:
    def __init__(self, table, batch_size=16):
        self.paths, self.labels = table["path"].tolist(), table["bird"].tolist()
        self.batch_size = batch_size

    def _load(self, path, label):
        wave, _ = tf.audio.decode_wav(tf.io.read_file(path), desired_channels=1, desired_samples=32000 * 30)
        return tf.abs(tf.signal.stft(wave[:, 0], 1024, 256)), label

    def build(self):
        return (
            tf.data.Dataset.from_tensor_slices((self.paths, self.labels))  # allow: tf-shuffle-after-decode
            .map(self._load, num_parallel_calls=tf.data.AUTOTUNE)
            .shuffle(len(self.paths), reshuffle_each_iteration=True)  # expect: tf-shuffle-after-decode
            .batch(self.batch_size)
            .prefetch(1)
        )
