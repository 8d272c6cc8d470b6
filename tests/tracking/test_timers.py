from unittest import mock

import pytest
import torch

from quietgnn.tracking.timers import Timers


def nested(timers):
    with timers.phase("outer"):
        with timers.phase("inner"):
            pass
        with pytest.raises(KeyError), timers.phase("inner"):
            raise KeyError


def test_a_phase_leaves_out_those_inside_it():
    timers = Timers()
    with mock.patch("time.perf_counter", side_effect=[0.0, 1.0, 3.0, 7.0, 15.0, 31.0]):
        nested(timers)
    assert timers.take() == {"outer": 1 + 4 + 16, "inner": 2 + 8}
    assert timers.take() == {}


def test_on_a_gpu_nothing_waits_until_the_times_are_taken():
    event = mock.Mock(**{"elapsed_time.return_value": 1000})
    with mock.patch.multiple(torch.cuda, Event=lambda **_: event, current_stream=mock.Mock()):
        nested(timers := Timers(torch.device("cuda")))
        assert {name for name, *_ in event.method_calls} == {"record"}
        assert timers.take() == {"outer": 3, "inner": 2}


@pytest.mark.cuda
def test_a_gpus_work_is_charged_to_the_phase_that_queued_it():
    timers = Timers(torch.device("cuda"))
    with timers.phase("long"):
        torch.cuda._sleep(2_000_000_000)  # Cycles.
    with timers.phase("short"):
        assert not torch.cuda.current_stream().query()
    seconds = timers.take()
    assert seconds["long"] > 10 * seconds["short"]
