"""MEM5: TensorFlow and Keras."""
