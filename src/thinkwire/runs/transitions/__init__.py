"""Every edit that a run or a request makes to a channel's state. No I/O, and no other effect.

Each takes a `Draft`, and may be called again after a conflict. One that raises changes nothing.
"""

from thinkwire.runs.transitions.erasure import (
    ERASURE_HOLD_SECONDS,
    add_to_marker,
    erase_log,
    hold_for_erasure,
    note_thread_tags,
    postpone_marker,
    remove_from_marker,
)
from thinkwire.runs.transitions.lost import close_lost_run, fence_off
from thinkwire.runs.transitions.orphans import (
    ORPHAN_SECONDS,
    give_up,
    give_up_others,
    note_hidden_effects,
    note_progress,
    stop_orphaned_turn,
    take_over_queued,
)
from thinkwire.runs.transitions.questions import (
    answer,
    ask,
    expire_question,
    pause_key,
    question_mark,
    withdraw_question,
    withdraw_questions,
)
from thinkwire.runs.transitions.queue import (
    data_blob,
    enqueue,
    go_first,
    is_free,
    next_in_line,
    withdraw_message,
)
from thinkwire.runs.transitions.rewinding import Rewind, note_thread_rewound, rewind
from thinkwire.runs.transitions.runs import (
    Beginning,
    Ending,
    announce_end,
    begin_block_turn,
    begin_run,
    begin_turn,
    close_run,
    continue_turn,
    stop_everything,
    use_up_pause,
)
from thinkwire.runs.transitions.said import (
    decide,
    forget_corrections,
    note_correction,
    store_blob,
    withdraw_text,
)
from thinkwire.runs.transitions.titles import rename
from thinkwire.runs.transitions.uploads import (
    add_to_ledger,
    begin_upload,
    drop_if_unsent,
    remove_from_ledger,
    store_piece,
)

__all__ = [
    "ERASURE_HOLD_SECONDS",
    "ORPHAN_SECONDS",
    "Beginning",
    "Ending",
    "Rewind",
    "add_to_ledger",
    "add_to_marker",
    "announce_end",
    "answer",
    "ask",
    "begin_block_turn",
    "begin_run",
    "begin_turn",
    "begin_upload",
    "close_lost_run",
    "close_run",
    "continue_turn",
    "data_blob",
    "decide",
    "drop_if_unsent",
    "enqueue",
    "erase_log",
    "expire_question",
    "fence_off",
    "forget_corrections",
    "give_up",
    "give_up_others",
    "go_first",
    "hold_for_erasure",
    "is_free",
    "next_in_line",
    "note_correction",
    "note_hidden_effects",
    "note_progress",
    "note_thread_rewound",
    "note_thread_tags",
    "pause_key",
    "postpone_marker",
    "question_mark",
    "remove_from_ledger",
    "remove_from_marker",
    "rename",
    "rewind",
    "stop_everything",
    "stop_orphaned_turn",
    "store_blob",
    "store_piece",
    "take_over_queued",
    "use_up_pause",
    "withdraw_message",
    "withdraw_question",
    "withdraw_questions",
    "withdraw_text",
]
