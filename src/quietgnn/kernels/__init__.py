"""Hot loops. Each has one signature and three bodies: `reference`, `numba` and `triton`.

`backend` chooses among them. The modules beside it build autograd nodes on whichever it chose, so
nothing above asks which device it is on. A tuned body gives each output one writer and adds in a
fixed order, so its result depends neither on the threads nor on where a row lies.
"""
