/* Loading libfabric, and choosing among what it offers. */
#ifndef MX_PROVIDER_H
#define MX_PROVIDER_H

#include "nic.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

/* The few calls that the library exports; its headers reach all others through tables. */
extern struct libfabric {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
} libfabric;

/* Loads the library if need be. The choice is the caller's to free, with libfabric.freeinfo. It is
 * `guessed` unless it is the one that a cautious request gets. */
int provider_choose(const struct nic_request *request, struct fi_info **choice, bool *guessed);

/* Among `first` and the offers after it that are its equals, the one nearest the calling thread.
 * Ranks of a host take turns among those that are equally near. */
const struct fi_info *provider_nearest(const struct fi_info *first, int local_rank);

bool provider_is_software(const struct fi_info *info);

/* The IP address of a software provider or of one that makes connections; or one of no family. */
union ip_address provider_ip(const struct fi_info *info, bool one_host);

#endif
