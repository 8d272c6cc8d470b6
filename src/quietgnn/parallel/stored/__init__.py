"""The one pass that takes the sums of `train.first_layer=stored` and the means of `model=sign`."""
