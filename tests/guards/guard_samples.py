"""Small inputs that the tests of guards share."""

import numpy as np

X, Y = np.random.default_rng(0).normal(size=(24, 2)), np.arange(24) % 3
PICTURE = np.random.default_rng(0).integers(0, 256, (6, 5, 3), np.uint8)
