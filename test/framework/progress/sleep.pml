/* Arming, sleeping and waking, as btl_sm and the progress engine do them. Two peers each claim a
 * slot and then publish it, and a thread posts a function; the driver must handle all three.
 * A lost wake-up is an invalid end state. -DNO_LAST_LOOK takes out the look before sleeping. */

byte claimed, taken;  /* the inbox's head, and the driver's place in it */
bool published[3];
bool armed;           /* the bit in the head */
bool bell, wake_fd;   /* what the context's descriptor mirrors */
bool posted, ran;

active [2] proctype peer()
{
    byte slot;
    bool ring;
    atomic { slot = claimed; claimed++; ring = armed; armed = false }
    published[slot] = true;
    if
    :: ring -> bell = true
    :: else
    fi
}

active proctype poster()
{
    posted = true;
    wake_fd = true
}

active proctype driver()
{
    bool pending;
    do
    :: taken == 2 && ran -> break
    :: else ->
        if
        :: published[taken] -> taken++
        :: posted -> posted = false; ran = true
        :: else ->
            bell = false;     /* the event loop drains it in a pass */
            wake_fd = false;  /* and arming drains this */
            atomic { armed = true; pending = claimed != taken }
            pending = pending || posted;
#ifdef NO_LAST_LOOK
            pending = false;
#endif
            if
            :: pending
            :: else -> bell || wake_fd
            fi
        fi
    od
}
