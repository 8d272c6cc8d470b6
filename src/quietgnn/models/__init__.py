"""One model a file, each on the layer stack in `base`."""
