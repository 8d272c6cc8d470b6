import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from quietgnn.tracking.energy import Rapl, gpu_joules, metering


def test_rapl_adds_packages_and_dram_across_a_wrap_and_nothing_twice(tmp_path):
    zones = {"0": "package-0", "0:0": "core", "0:1": "dram", "1": "psys"}

    def counters(microjoules):
        for number, name in zones.items():
            (zone := tmp_path / f"intel-rapl:{number}").mkdir(exist_ok=True)
            for file, text in {
                "name": name,
                "max_energy_range_uj": 10**7,
                "energy_uj": microjoules,
            }.items():
                (zone / file).write_text(f"{text}\n")

    counters(9_000_000)
    rapl = Rapl(tmp_path)
    counters(2_000_000)
    assert rapl.joules() == 6


def test_without_counters_nothing_is_made_up(tmp_path):
    with metering(torch.device("cpu"), whole_machine=True) as used:
        sum(range(10**6))
    assert (
        Rapl(tmp_path).joules() is None and used["gpu_joules"] is None and used["cpu_seconds"] > 0
    )


def test_nvml_is_asked_by_uuid_and_answers_in_millijoules():
    nvml = mock.Mock(
        NVMLError=OSError, **{"nvmlDeviceGetTotalEnergyConsumption.return_value": 2500}
    )
    properties = mock.patch(
        "torch.cuda.get_device_properties", lambda _: SimpleNamespace(uuid="ab")
    )
    with mock.patch.dict(sys.modules, pynvml=nvml), properties:
        assert gpu_joules(torch.device("cuda", 0)) == 2.5
        nvml.nvmlDeviceGetHandleByUUID.assert_called_once_with("GPU-ab")
        nvml.nvmlInit.side_effect = OSError
        assert gpu_joules(torch.device("cuda", 0)) is None


@pytest.mark.cuda
def test_a_busy_gpu_uses_energy():
    with metering(torch.device("cuda", 0), whole_machine=True) as used:
        matrix = torch.ones(8192, 8192, device="cuda")
        sum((matrix @ matrix).sum() for _ in range(50)).item()
    assert used["gpu_joules"] > 0
