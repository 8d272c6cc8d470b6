"""Imported by the process that all test ranks fork from, so that kernels are loaded only once."""

import io
import tempfile
from contextlib import redirect_stdout

import torch

from quietgnn.comm.peers import Peers
from quietgnn.config.compose import compose_jobs
from quietgnn.job.build import make_graph, make_runtime, make_trainer
from tests.support.compiling import compile_in_turn

torch.set_num_threads(1)
compile_in_turn()
with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
    for options in ("cache=miss_penalty", "parallel=partitioned model=rgat", "parallel=cagnet_1d"):
        common = "dataset.scale=0.001", "train.prefetch=0", f"work_dir={folder}"
        config = compose_jobs([*options.split(), *common])[0].config
        runtime = make_runtime(config, Peers(), torch.device("cpu"))
        trainer = make_trainer(config, make_graph(config, runtime), runtime)
        # No backward pass: autograd's threads would not survive a fork.
        trainer.evaluator.scores("test", "accuracy")
