/* Giving numbers to handles. */
#include "mpi/core/handle.h"

#include "mpi/core/front.h"

#include <stdlib.h>

/* Stands in for the first table, so that readers need no test for NULL. */
static union {
    struct om_numbers table;
    char room[sizeof(struct om_numbers) + sizeof(struct om_number)];
} empty = {{.capacity = 1}};

struct om_numbers *_Atomic om_numbers = &empty.table;
static size_t count; /* under om_lock() */

/* The slot that has the handle as its key, or the free one where it belongs. */
static struct om_number *probe(struct om_numbers *table, const void *handle)
{
    size_t i = om_handle_hash(table, handle);
    for (void *key; (key = table->slots[i].key) && key != handle;)
        i = (i + 1) & (table->capacity - 1);
    return &table->slots[i];
}

static void insert(struct om_numbers *table, void *handle, size_t index)
{
    struct om_number *slot = probe(table, handle);
    table->slots[index].handle = handle;
    slot->number = OM_FIRST_NUMBER + (int)index;
    slot->key = handle; /* last: pairs with the load of a reader that then takes the number */
}

static void grow(void)
{
    struct om_numbers *old = om_numbers, *table = NULL;
    size_t capacity = count ? old->capacity * 2 : 1024;
    if (capacity <= OM_NUMBER_LIMIT)
        table = calloc(1, sizeof *table + capacity * sizeof *table->slots);
    if (!table) /* a conversion has no way to return an error */
        onward_abort(MPI_ERR_NO_MEM, "no room to turn more than %zu MPI handles into ints", count);
    table->capacity = capacity;
    table->previous = old;
    for (size_t i = 0; i < count; i++)
        insert(table, old->slots[i].handle, i);
    om_numbers = table; /* pairs with the loads in handle.h */
}

int om_handle_number(void *handle)
{
    struct om_number *slot = probe(om_numbers, handle);
    if (slot->key == handle)
        return slot->number;
    om_lock();
    if (!probe(om_numbers, handle)->key) {
        if (count >= om_numbers->capacity / 2)
            grow();
        insert(om_numbers, handle, count++);
    }
    int number = probe(om_numbers, handle)->number;
    om_unlock();
    return number;
}
