/* Hints to the processor, for loops that pass data through shared memory. They order nothing, and
 * any thread may call them. */
#ifndef ONWARD_SPIN_H
#define ONWARD_SPIN_H

/* Fetches a line that is about to be written. Compilers leave the write hint out of portable x86
 * code, though every x86-64 accepts it. */
static inline void onward_prefetch_to_write(const void *line)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Ends one look at a word that another core will change. Left alone, the processor starts many
 * looks ahead, and must undo them all when it does. `pause` prevents that too, but is slow to end.
 */
static inline void onward_finish_look(void)
{
#ifdef __x86_64__
    __builtin_ia32_lfence();
#endif
}

#endif
