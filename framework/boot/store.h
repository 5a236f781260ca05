/* The launcher's store, through which the ranks of a job learn of each other. In each *round*,
 * every rank publishes a blob, and then fetches those that it needs. */
#ifndef OW_STORE_H
#define OW_STORE_H

#include <onward/boot.h>

struct ow_store {
    const struct onward_boot *boot; /* NULL once this rank has left the job */
    int rank, size;
    bool large; /* too large for every rank to read every blob; all ranks agree on this */
    unsigned rounds;
};

/* All zero until it is published. One thread at a time may use it. */
struct ow_round {
    struct ow_store *store;
    unsigned number;
    struct onward_blob *all; /* by rank, if the component has only exchange() */
    void *bytes;             /* of those, or else of the latest fetch */
};

/* Collective, and a fence. It frees what `round` held. With no data, nobody may fetch this rank's.
 */
int ow_round_publish(struct ow_store *store, struct onward_blob mine, struct ow_round *round);
/* It needs nothing of that rank. The bytes, of any alignment, last until the round's next call. */
int ow_round_fetch(struct ow_round *round, int rank, struct onward_blob *blob);
/* Copies the start of a rank's blob, and pads it with zeros. */
int ow_round_read(struct ow_round *round, int rank, void *head, size_t length);
void ow_round_free(struct ow_round *round);

/* Whether any thread waits for the launcher to answer a fetch. */
bool ow_store_is_fetching(void);

int ow_store_fence(struct ow_store *store);

/* Sums up an array of `size` records, in a blob from malloc(). */
typedef int ow_summarize_fn(const void *records, int size, struct onward_blob *summary);

/* Collective. Gives every rank the summary, from malloc(), of the records with which the round's
 * blobs begin.
 *
 * In a small job, each rank reads every record. A large one is cut into rows, about as many as they
 * are wide. The first rank of each row publishes its row's records, and rank 0 reads the rows and
 * publishes the summary. So it takes two more rounds, and most ranks one fetch. */
int ow_round_summarize(struct ow_round *round, size_t record_size, ow_summarize_fn *summarize,
                       struct onward_blob *summary);

static inline int ow_row_width(int size)
{
    int width = 1;
    while (width < size / width)
        width++;
    return width;
}

/* The commonest kind of record, and its summary. */
enum { OW_FLAGS = 8 };
struct ow_vote {
    uint64_t value;
    uint8_t flags[OW_FLAGS];
};
struct ow_tally {
    int32_t unanimous;       /* on the value */
    int32_t first[OW_FLAGS]; /* the lowest rank that set each flag, or -1 */
};

/* Collective. Publishes a blob that begins with a vote, and counts the votes. */
int ow_round_vote(struct ow_store *store, struct onward_blob mine, struct ow_round *round,
                  struct ow_tally *tally);
/* What followed a rank's vote. */
int ow_round_fetch_remark(struct ow_round *round, int rank, struct onward_blob *remark);

#endif
