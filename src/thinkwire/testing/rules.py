"""The rules that every channel's events obey, as one check."""

from collections.abc import Iterable

from thinkwire import events as ev


def check_rules(events: Iterable[ev.Event]) -> None:
    """Raise `AssertionError` unless these are the well-formed events of runs that have ended."""
    live: set[str] = set()
    seen_runs: set[str] = set()
    interrupted: set[str] = set()
    open_steps: dict[str, ev.StepStart] = {}
    identities: dict[str, tuple[str, object]] = {}
    open_questions: dict[str, str] = {}
    seen_questions: set[str] = set()
    replies: set[str] = set()
    for event in events:
        if isinstance(event, ev.RunEvent) and not isinstance(
            event, ev.RunStart | ev.ClarificationResolved
        ):
            assert event.run_id in live, f"Outside its run: {event}"
        match event:
            case ev.RunStart():
                assert event.run_id not in seen_runs, f"Started twice: {event}"
                live.add(event.run_id)
                seen_runs.add(event.run_id)
                if event.resumes in interrupted:
                    kept = [q for q, run_id in open_questions.items() if run_id == event.resumes]
                    open_questions |= dict.fromkeys(kept, event.run_id)
            case ev.RunEnd():
                live.remove(event.run_id)
                left = [step for step in open_steps.values() if step.run_id == event.run_id]
                assert not left, f"Left open: {left}"
                asks = event.run_id in open_questions.values()
                if event.interrupted:
                    interrupted.add(event.run_id)
                    assert event.status == "paused", f"Not a pause: {event}"
                else:
                    assert asks == (event.status == "paused"), f"Questions don't fit: {event}"
                failed = event.status in ("failed", "aborted")
                assert event.error or not failed, f"No reason given: {event}"
            case ev.StepStart():
                assert event.step_id not in open_steps, f"Already open: {event}"
                parent = open_steps.get(event.parent_id or "")
                in_run = parent and parent.run_id == event.run_id
                assert in_run or not event.parent_id, f"Its parent is not open: {event}"
                identity = event.type, getattr(event, "name", object())
                assert identities.setdefault(event.step_id, identity) == identity, (
                    f"Reused: {event}"
                )
                open_steps[event.step_id] = event
            case ev.StepEnd():
                start = open_steps.pop(event.step_id, None)
                assert start and start.type.replace("start", "end") == event.type, f"Stray: {event}"
                assert event.status == "error" or not event.error, f"Not a failure: {event}"
            case ev.Delta():
                is_open = isinstance(open_steps.get(event.step_id), ev.LlmStart)
                assert is_open and event.text, f"Stray or empty: {event}"
            case ev.Reply():
                assert event.reply_id not in replies, f"Said twice: {event}"
                replies.add(event.reply_id)
                has_content = event.step_id or event.text or event.files or event.data is not None
                assert has_content, f"Says nothing: {event}"
            case ev.Withdrawn():
                assert event.step_id or event.reply_id, f"Names nothing: {event}"
            case ev.ClarificationRequest():
                assert event.question_id not in seen_questions, f"Asked twice: {event}"
                seen_questions.add(event.question_id)
                open_questions[event.question_id] = event.run_id
            case ev.ClarificationResolved():
                assert open_questions.pop(event.question_id, None), f"Not open: {event}"
    assert not live, f"Never ended: {live}"
