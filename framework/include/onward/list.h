/* A circular, intrusive list. It owns nothing, cannot fail and takes no lock. */
#ifndef ONWARD_LIST_H
#define ONWARD_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* Both a list's head and the member by which a struct is listed. */
struct onward_list {
    struct onward_list *next, *prev;
};

/* The struct of which `pointer` is the given member. */
#define ONWARD_CONTAINER(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Visits each node as `node`, which the loop's body may remove. */
// NOLINTBEGIN(bugprone-macro-parentheses): `node` is being declared
#define ONWARD_LIST_EACH(node, list) \
    for (struct onward_list *node = (list)->next, *node##_next = (node)->next; (node) != (list); \
         (node) = node##_next, node##_next = (node)->next)
// NOLINTEND(bugprone-macro-parentheses)

static inline void onward_list_init(struct onward_list *list)
{
    list->next = list;
    list->prev = list;
}

/* For a node: whether it is in no list. */
static inline bool onward_list_empty(const struct onward_list *list)
{
    return list->next == list;
}

static inline void onward_list_append(struct onward_list *list, struct onward_list *node)
{
    node->next = list;
    node->prev = list->prev;
    list->prev->next = node;
    list->prev = node;
}

/* Leaves the node initialised, so that removing it again is harmless. */
static inline void onward_list_remove(struct onward_list *node)
{
    node->prev->next = node->next;
    node->next->prev = node->prev;
    onward_list_init(node);
}

/* Removes and returns the first node of a list that is not empty. */
static inline struct onward_list *onward_list_pop(struct onward_list *list)
{
    struct onward_list *node = list->next;
    list->next = node->next;
    node->next->prev = list;
    onward_list_init(node);
    return node;
}

#endif
