#include "lib/backend/call-state.h"

#define NEW CALL_NEW
#define WAITING CALL_WAITING
#define SENT CALL_SENT
#define BAD CALL_BAD_REPLY
#define INPUT CALL_NEEDS_INPUT
#define PARKED CALL_PARKED
#define P_BAD CALL_PARKED_BAD_REPLY
#define HERE CALL_SERVED_HERE
#define TASK CALL_TASK
#define ENDED CALL_ENDED
#define _ CALL_IGNORED

/* A row that is too short for a new state does not compile. */
#define ROW(new, waiting, sent, bad, input, parked, parked_bad, here, task) \
    { _, new, waiting, sent, bad, input, parked, parked_bad, here, task, _ }

CallState call_state_after(CallState state, CallEvent event) {
    /* clang-format off */
    static const CallState next[CALL_EVENT_COUNT][CALL_IGNORED] = {
        /*      NEW      WAITING SENT     BAD     INPUT  PARKED  P_BAD   HERE   TASK */
        [CALL_ON_ATTACH] =
            ROW(WAITING, _,      _,       _,      _,     _,      _,      _,     _),
        [CALL_ON_DETACH] =
            ROW(_,       NEW,    _,       _,      _,     _,      _,      _,     _),
        [CALL_ON_SEND] =
            ROW(_,       SENT,   _,       _,      SENT,  _,      _,      _,     _),
        [CALL_ON_TAKE_BACK] =
            ROW(_,       _,      WAITING, _,      _,     _,      _,      _,     _),
        [CALL_ON_SERVE_HERE] =
            ROW(_,       HERE,   _,       _,      _,     _,      _,      _,     _),
        [CALL_ON_PROGRESS] =
            ROW(_,       _,      SENT,    BAD,    INPUT, _,      _,      _,     TASK),
        [CALL_ON_REPLY] =
            ROW(_,       _,      SENT,    SENT,   _,     PARKED, PARKED, _,     _),
        [CALL_ON_BAD_REPLY] =
            ROW(_,       _,      BAD,     _,      _,     P_BAD,  _,      _,     _),
        [CALL_ON_INPUT_REQUIRED] =
            ROW(_,       _,      INPUT,   _,      _,     _,      _,      _,     _),
        [CALL_ON_PARK] =
            ROW(_,       _,      PARKED,  PARKED, _,     _,      _,      _,     _),
        [CALL_ON_RETRY] =
            ROW(_,       _,      _,       _,      _,     SENT,   BAD,    _,     _),
        [CALL_ON_TASK_BEGUN] =
            ROW(_,       _,      TASK,    _,      _,     _,      _,      _,     _),
        [CALL_ON_END] =
            ROW(ENDED,   ENDED,  ENDED,   ENDED,  ENDED, ENDED,  ENDED,  ENDED, ENDED),
    };
    /* clang-format on */

    _Static_assert(CALL_IGNORED == 11, "each state needs a column");
    return next[event][state];
}
