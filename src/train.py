"""Train a graph neural network. The same as `quietgnn train`, as a script for any launcher.

python src/train.py cache=miss_penalty
python src/train.py -m ranks=1,2,4 cache=none,miss_penalty
torchrun --nproc-per-node 2 src/train.py dataset=hgb_dblp cache=miss_penalty
"""

import sys

from quietgnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
