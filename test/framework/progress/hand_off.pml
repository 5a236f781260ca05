/* The hand-off of the polling role, as framework/progress/role.c and wait.c do it. Three waiters
 * each need an event of their own, which only a pass can find. The last one may time out at any
 * moment, and may be completed by a call from another thread. A lost wake-up is an invalid end
 * state. -DNO_HAND_OFF leaves a vacant role to nobody; -DNO_WAKE lets a sleeper sleep through a
 * call; -DNO_SECOND_BLOCK lets a follower leave while its waker still has to touch it. */

#define N 3
#define LAST (N - 1)
mtype = { VACANT, POLLING, ASLEEP, WOKEN };

mtype role = VACANT;
bool locked, wake_fd;
bool arrived[N], done[N];
bool following[N], unblocked[N], gone[N];
byte waking;

#define readable (wake_fd || (arrived[0] && !done[0]) || (arrived[1] && !done[1]))

inline lock() { atomic { !locked -> locked = true } }

inline wake_sleeper() {
#ifdef NO_WAKE
    skip
#else
    if
    :: role == ASLEEP -> role = WOKEN; wake_fd = true
    :: else
    fi
#endif
}

/* ow_release_lock(): choose under the lock, and unblock after it. */
inline release_lock() {
    atomic {
        for (i : 0 .. LAST) {
            if
            :: following[i] && done[i] -> following[i] = false; to_wake[i] = true; waking++
            :: else
            fi
        }
#ifndef NO_HAND_OFF
        for (i : 0 .. LAST) {
            if
            :: following[i] && role == VACANT && waking == 0 ->
                following[i] = false; to_wake[i] = true; waking++
            :: else
            fi
        }
#endif
        locked = false; i = 0
    }
    do
    :: atomic { to_wake[0] -> assert(!gone[0]); to_wake[0] = false; unblocked[0] = true }
    :: atomic { to_wake[1] -> assert(!gone[1]); to_wake[1] = false; unblocked[1] = true }
    :: atomic { to_wake[2] -> assert(!gone[2]); to_wake[2] = false; unblocked[2] = true }
    :: !to_wake[0] && !to_wake[1] && !to_wake[2] -> break
    od
}

active [N] proctype waiter()
{
    byte i;
    bool to_wake[N], timed_out, was_unblocked;
    lock();
    do
    :: done[_pid] || timed_out -> break
    :: !done[_pid] && !timed_out && role == VACANT ->
        role = POLLING;
        do
        :: atomic { done[0] = arrived[0]; done[1] = arrived[1] }  /* a pass */
            if
            :: done[_pid] -> break
            :: !done[_pid] && _pid == LAST -> timed_out = true; break
            :: !done[_pid] ->
                atomic { wake_fd = false; role = ASLEEP }
                release_lock();
                readable;
                lock();
                role = POLLING
            fi
        od;
        role = VACANT
    :: !done[_pid] && !timed_out && role != VACANT ->
        atomic { unblocked[_pid] = false; following[_pid] = true; wake_sleeper() }
        release_lock();
        if
        :: unblocked[_pid] -> was_unblocked = true
        :: _pid == LAST -> timed_out = true; was_unblocked = false
        fi;
        lock();
        if
        :: following[_pid] -> following[_pid] = false
        :: else ->
#ifndef NO_SECOND_BLOCK
            if
            :: !was_unblocked -> release_lock(); unblocked[_pid]; lock()
            :: else
            fi;
#endif
            waking--
        fi
    od;
    atomic { gone[_pid] = true; wake_sleeper() }
    release_lock()
}

active proctype network()
{
    if
    :: arrived[0] = true; gone[0]; arrived[1] = true
    :: arrived[1] = true; gone[1]; arrived[0] = true
    :: arrived[0] = true; arrived[1] = true
    :: gone[LAST] -> arrived[0] = true; arrived[1] = true
    fi
}

active proctype caller()
{
    byte i;
    bool to_wake[N];
    lock();
    atomic { done[LAST] = true; wake_sleeper() }
    release_lock()
}
