import json
import subprocess
import sys

from tests.support.servers import ROOT


def test_the_real_sdk_gets_each_metric_and_no_id(tmp_path):
    command = [sys.executable, "-m", "tests.runs.metered", f"sqlite:///{tmp_path}/chat.db"]
    during, after = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert (during["thinkwire.turns.live"], during["thinkwire.streams.open"]) == (1, 1)
    assert after.pop("thinkwire.model.time_to_first_token") >= 0.2
    assert all(after.pop(f"thinkwire.store.duration {kind}") > 0 for kind in ("reads", "writes"))
    assert after == {
        "thinkwire.turns.live": 0,
        "thinkwire.streams.open": 0,
        "thinkwire.runs.ended failed model_error": 1,
        "thinkwire.runs.ended cancelled": 1,
    }
