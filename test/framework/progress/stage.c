#include "stage.h"

#include <sys/eventfd.h>
#include <unistd.h>

struct stage stage;

static int on_bell(onward_event *self, unsigned ready, void *argument)
{
    (void)self, (void)ready, (void)argument;
    eventfd_t ring;
    if (eventfd_read(stage.bell, &ring) != 0)
        return 0;
    stage.runner = pthread_self();
    stage.total++;
    return 1;
}

void set_stage(onward_context *context)
{
    stage = (struct stage){.context = context, .main = pthread_self()};
}

void hang_bell(unsigned flags)
{
    stage.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    assert_ok(onward_watch_add(stage.context, stage.bell, ONWARD_READABLE | flags, on_bell, NULL,
                               &stage.watch));
}

void ring(void)
{
    assert_int_equal(eventfd_write(stage.bell, 1), 0);
}

void remove_bell(void)
{
    onward_event_remove(stage.watch);
    close(stage.bell);
}

void *wait_for_rings(void *goal)
{
    assert_ok(wait_for_count(stage.context, &stage.total, (long)(intptr_t)goal, ONWARD_FOREVER));
    return NULL;
}

/* Each thread waits for a token, which the one before hands on in one of four ways. */
void *relay(void *argument)
{
    long id = stage.next_id++;
    atomic_long *next = &stage.counts[(id + 1) % THREADS];
    onward_callback *hook;
    onward_event *timer;
    assert_ok(onward_callback_add(stage.context, SPEC(count_once, .argument = next, .hook = true),
                                  &hook));
    assert_ok(onward_timer_add(stage.context, 0, count_event, next, &timer));
    for (long round = 0; round < ROUNDS / 2; round++) {
        assert_ok(
            wait_for_count(stage.context, &stage.counts[id], round + (id > 0), ONWARD_FOREVER));
        switch ((round + id) % 4) {
        case 0:
            onward_callback_activate(hook, true);
            break;
        case 1:
            assert_ok(onward_timer_set(timer, 0));
            break;
        case 2:
            assert_ok(onward_post(stage.context, count_call, next));
            break;
        default:
            onward_context_lock(stage.context);
            ++*next;
            onward_context_unlock(stage.context);
        }
    }
    assert_ok(wait_for_count(stage.context, &stage.counts[0], ROUNDS / 2, ONWARD_FOREVER));
    return argument;
}

int run_victim(onward_callback *self, void *argument)
{
    (void)self;
    struct victim *victim = argument;
    victim->running = true;
    victim->runs++;
    for (int i = 0; i < 20; i++)
        assert_false(victim->gone);
    victim->running = false;
    return 0;
}

void release_victim(void *victim)
{
    assert_false(atomic_exchange(&((struct victim *)victim)->gone, true));
}

int touch_guarded(onward_callback *self, void *argument)
{
    (void)self, (void)argument;
    stage.guarded++;
    return 0;
}

void read_letter(void *letter)
{
    long number = (long)(intptr_t)letter;
    assert_int_equal(stage.counts[number % THREADS]++, number / THREADS);
    assert_int_equal(wait_for_count(stage.context, &stage.stop, 1, ONWARD_FOREVER),
                     ONWARD_ERR_IN_CALLBACK);
    stage.guarded++;
    stage.total++;
}
