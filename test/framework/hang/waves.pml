/* The waves of framework/hang/waves.c, on three ranks: 0 has the children 1 and 2. Ranks send a few
 * messages to any other, at any time while they are active, over ordered channels of any delay. A
 * message makes its receiver active, and a rank may block whenever it likes. Rank 0 must never
 * find a deadlock while a rank is active or a message is in flight.
 *
 * -DNO_MARKERS and -DNO_SNAPSHOTS each leave out a part, which must break that. */
#define RANKS 3
#define LINK(from, to) links[(from) * RANKS + (to)]

mtype = { DATA, WAVE, ANSWER, MARKER, BACK };
chan links[RANKS * RANKS] = [5] of { mtype, bit };

byte messages_left = 3, in_flight, actives = RANKS;

active [RANKS] proctype rank()
{
    byte me = _pid, peer, due;
    bool is_active = true, moved = true, held = (_pid == 0), changed;
    bit confirms, word;
    mtype verb;

end:
    do
    :: atomic { is_active -> is_active = false; actives-- }
    :: atomic {
        is_active && messages_left > 0 ->
        if :: peer = (me + 1) % RANKS :: peer = (me + 2) % RANKS fi;
        LINK(me, peer) ! DATA, 0;
        messages_left--; in_flight++; peer = 0
       }
    :: atomic {
        held && !is_active ->
        held = false;
#ifndef NO_SNAPSHOTS
        changed = moved;
#endif
        moved = false;
#ifndef NO_MARKERS
        if
        :: !confirms && !changed ->
            LINK(me, (me + 1) % RANKS) ! MARKER, 0; LINK(me, (me + 2) % RANKS) ! MARKER, 0; due = 2
        :: else
        fi;
#endif
        if
        :: me == 0 -> LINK(0, 1) ! WAVE, confirms; LINK(0, 2) ! WAVE, confirms; due = due + 2
        :: me != 0 && due == 0 -> LINK(me, 0) ! ANSWER, changed
        :: else
        fi
       }
    :: atomic {
        if
        :: LINK((me + 1) % RANKS, me) ? verb, word -> peer = (me + 1) % RANKS
        :: LINK((me + 2) % RANKS, me) ? verb, word -> peer = (me + 2) % RANKS
        fi;
        if
        :: verb == DATA -> in_flight--; actives = actives + !is_active; is_active = true; moved = true
        :: verb == WAVE -> held = true; confirms = word
        :: verb == MARKER -> LINK(me, peer) ! BACK, 0
        :: else ->
            changed = changed || word; due--;
            if
            :: due == 0 && me != 0 -> LINK(me, 0) ! ANSWER, changed
            :: due == 0 && me == 0 && confirms && !changed -> assert(actives == 0 && in_flight == 0)
            :: due == 0 && me == 0 && (!confirms || changed) -> confirms = !changed; held = true
            :: else
            fi
        fi;
        peer = 0; word = 0; verb = 0
       }
    od
}
