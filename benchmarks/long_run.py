"""Each rank's private memory and open files over a long run, checkpoints and logs included.

python -m benchmarks.long_run ranks=2 parallel=partitioned cache=rapid
"""

import subprocess
import sys
import tempfile

import psutil

from quietgnn.units import format_bytes

_EPOCHS = (10, 50, 100, 200)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = [
            "dataset.scale=0.1",
            "train.batch_size=64",
            f"train.epochs={_EPOCHS[-1] + 5}",
            *sys.argv[1:],
        ]
        command = [sys.executable, "-m", "quietgnn", "train", *job, f"run_dir={folder}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            launcher = psutil.Process(process.pid)
            for epoch, _ in enumerate(
                (x for x in process.stdout or () if x.startswith("Epoch")), 1
            ):
                if epoch in _EPOCHS:
                    ranks = [own for own in launcher.children() if "python" in own.name()] or [
                        launcher
                    ]
                    readings = [(own.memory_info(), own.num_fds()) for own in ranks]
                    parts = (f"{format_bytes(m.rss - m.shared)}, {n} files" for m, n in readings)
                    print(f"Epoch {epoch}: {'; '.join(parts)}")


if __name__ == "__main__":
    main()
