from hypothesis import given
from hypothesis import strategies as st

from thinkwire import RunCancelled
from thinkwire.runs.lifecycle import Lifecycle, Phase, Trigger


@given(st.lists(st.sampled_from(Trigger)))
def test_a_run_only_moves_on_keeps_its_first_reason_and_can_always_end(triggers):
    life, phases, made = Lifecycle(), [], []
    for trigger in [*triggers, Trigger.RETURN, Trigger.END]:
        reason = RunCancelled() if trigger in (Trigger.DOOM, Trigger.HALT) else None
        if life.advance(trigger, reason):
            phases.append(list(Phase).index(life.phase))
            made.append((trigger, reason))
    assert phases == sorted(set(phases)) and life.phase is Phase.ENDED
    assert [trigger for trigger, _ in made[-2:]] == [Trigger.RETURN, Trigger.END]
    assert life.halt_reason is made[0][1]
