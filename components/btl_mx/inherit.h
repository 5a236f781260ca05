/* libfabric opens its descriptors without close-on-exec. A program that this process starts would
 * inherit them, and keep its connections open after it has died. These calls mend that as soon as
 * they can, where /proc is mounted. */
#ifndef MX_INHERIT_H
#define MX_INHERIT_H

struct inheritable {
    struct dirent **entries;
    int count;
};

/* Lists those that would be inherited now, for inherit_none_since(), which frees the list. */
struct inheritable inherit_note(void);

/* Marks the new ones, but for files and pipes, which are more likely another thread's. */
void inherit_none_since(struct inheritable before);

/* Marks the sockets that an epoll descriptor watches, itself or through others. */
void inherit_none_under(int epoll);

#endif
