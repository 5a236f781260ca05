#include "provider.h"
#include "memlock.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

struct libfabric libfabric;

static char cache_size[24]; /* empty while locked memory has no limit */

/* What libfabric can be told only through the environment, which it reads as it starts. A user's
 * own values stand, and ours are taken out again. */
static const char *const tuning[][2] = {
    /* Libraries that it links would take over six signals. */
    {"IPATH_NO_BACKTRACE", "1"},
    {"HFI_NO_BACKTRACE", "1"},
    /* Sends would complete while their bytes still wait for a full socket, and for our calls. */
    {"FI_TCP_STAGING_SBUF_SIZE", "0"},
    {"FI_NET_STAGING_SBUF_SIZE", "0"},
    /* Forgetting a peer would leave its connection, and transfers on it, alive. */
    {"FI_AV_REMOVE_CLEANUP", "1"},
    /* Cached registrations would take all that may be locked: see memlock.h. */
    {"FI_MR_CACHE_MAX_SIZE", cache_size},
};

static uint32_t api_version(void)
{
    uint32_t built = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), loaded = libfabric.version();
    return built < loaded ? built : loaded;
}

/* The library is never unloaded: it and those that it links leave threads and handlers behind. */
static int load_library(void)
{
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
    struct libfabric calls;
    if (!library || !(calls.version = dlsym(library, "fi_version")) ||
        !(calls.getinfo = dlsym(library, "fi_getinfo")) ||
        !(calls.dupinfo = dlsym(library, "fi_dupinfo")) ||
        !(calls.freeinfo = dlsym(library, "fi_freeinfo")) ||
        !(calls.fabric = dlsym(library, "fi_fabric")) ||
        !(calls.strerror = dlsym(library, "fi_strerror")))
        return onward_fail(ONWARD_ERR_NOT_FOUND, "%s; install libfabric, or set LD_LIBRARY_PATH",
                           dlerror());
    libfabric = calls;
    /* This only lists the providers, but it starts them, and they read the environment. */
    struct fi_info *providers = NULL;
    libfabric.getinfo(api_version(), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers);
    libfabric.freeinfo(providers);
    return ONWARD_OK;
}

static int load_leaving_no_trace(void)
{
    static const int taken[] = {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT};
    struct sigaction actions[COUNT(taken)];
    bool ours[COUNT(tuning)];
    int status = ONWARD_OK;
    for (size_t i = 0; i < COUNT(taken); i++)
        sigaction(taken[i], NULL, &actions[i]);
    size_t lock_limit = memlock_limit();
    if (lock_limit != SIZE_MAX)
        snprintf(cache_size, sizeof cache_size, "%zu", lock_limit / 4);
    for (size_t i = 0; i < COUNT(tuning); i++) {
        ours[i] = *tuning[i][1] && !getenv(tuning[i][0]);
        if (ours[i] && setenv(tuning[i][0], tuning[i][1], 1) != 0)
            status = onward_fail_errno("preparing for libfabric");
    }
    if (status == ONWARD_OK)
        status = load_library();
    for (size_t i = 0; i < COUNT(tuning); i++)
        if (ours[i])
            unsetenv(tuning[i][0]);
    for (size_t i = 0; i < COUNT(taken); i++)
        sigaction(taken[i], &actions[i], NULL);
    return status;
}

static int load(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int status = libfabric.version ? ONWARD_OK : load_leaving_no_trace();
    pthread_mutex_unlock(&lock);
    return status;
}

/* GLOB_BRACE is glibc's alone, so this expands {a,b} itself, from the inside out. */
static bool any_file_matches(const char *pattern)
{
    const char *close = strchr(pattern, '}');
    const char *open = close ? memrchr(pattern, '{', (size_t)(close - pattern)) : NULL;
    if (!open) {
        glob_t found = {0};
        bool any = glob(pattern, GLOB_NOSORT, NULL, &found) == 0;
        globfree(&found);
        return any;
    }
    for (const char *choice = open + 1; choice <= close; choice += strcspn(choice, ",}") + 1) {
        char expanded[PATH_MAX];
        snprintf(expanded, sizeof expanded, "%.*s%.*s%s", (int)(open - pattern), pattern,
                 (int)strcspn(choice, ",}"), choice, close + 1);
        if (any_file_matches(expanded))
            return true;
    }
    return false;
}

static bool starts_with_any(const char *text, const char *const *starts)
{
    for (; *starts; starts++)
        if (strncmp(text, *starts, strlen(*starts)) == 0)
            return true;
    return false;
}

static bool is_host_only(const struct fi_info *info)
{
    static const char *const providers[] = {"shm", "sm2", NULL};
    return starts_with_any(info->fabric_attr->prov_name, providers);
}

bool provider_is_software(const struct fi_info *info)
{
    static const char *const providers[] = {"tcp", "net", "udp", "sockets", NULL};
    static const char *const emulated_verbs[] = {"rxe", "siw", NULL};
    return is_host_only(info) || starts_with_any(info->fabric_attr->prov_name, providers) ||
           starts_with_any(info->domain_attr->name, emulated_verbs);
}

union ip_address provider_ip(const struct fi_info *info, bool one_host)
{
    union ip_address ip = {.v6 = {0}};
    bool sockets = info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
                   info->addr_format == FI_SOCKADDR_IN6;
    if (is_host_only(info) && one_host)
        ip.v4 = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    else if ((provider_is_software(info) || info->ep_attr->protocol == FI_PROTO_RXM) && sockets &&
             info->src_addr && info->src_addrlen <= sizeof ip)
        memcpy(&ip, info->src_addr, info->src_addrlen);
    return ip;
}

/* psm3 also offers every plain interface, over sockets, where it would only be a slower TCP. Its
 * domain is the name of a device, or several with semicolons between. */
static bool is_psm3_without_rdma(const struct fi_info *info)
{
    const char *domain = info->domain_attr->name;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/class/infiniband/%.*s", (int)strcspn(domain, ";"), domain);
    return strcmp(info->fabric_attr->prov_name, "psm3") == 0 && access(path, F_OK) != 0;
}

static bool suits(const struct fi_info *info, const struct nic_request *request)
{
    static const char *const host_bridges[] = {"docker", "virbr", "podman", "br-", NULL};
    if (*settings.domain && strcmp(settings.domain, info->domain_attr->name) != 0)
        return false;
    /* Reliability in software, over small datagrams: all that `verbs` offers on a port that has no
     * IP address. */
    if (info->ep_attr->protocol == FI_PROTO_RXD && !request->named)
        return false;
    if (!provider_is_software(info))
        return *settings.domain || !is_psm3_without_rdma(info);
    if (!request->named)
        return false;
    if (is_host_only(info))
        return request->one_host;

    union ip_address ip = provider_ip(info, request->one_host);
    bool v6 = ip.any.sa_family == AF_INET6;
    bool loopback = v6 ? IN6_IS_ADDR_LOOPBACK(&ip.v6.sin6_addr)
                       : ntohl(ip.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (v6 && IN6_IS_ADDR_LINKLOCAL(&ip.v6.sin6_addr))
        return false;
    return *settings.domain || (loopback == request->one_host &&
                                !starts_with_any(info->domain_attr->name, host_bridges));
}

static const struct fi_info *best_of(const struct fi_info *offers,
                                     const struct nic_request *request)
{
    const struct fi_info *best = NULL;
    for (const struct fi_info *offer = offers; offer; offer = offer->next)
        if (suits(offer, request) && (!best || (best->addr_format == FI_SOCKADDR_IN6 &&
                                                offer->addr_format == FI_SOCKADDR_IN)))
            best = offer;
    return best;
}

/* What we need, and in the modes, the duties that we will take on for a provider that asks. */
static void state_terms(struct fi_info *hints, const char *provider)
{
    hints->fabric_attr->prov_name = (char *)provider;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ENDPOINT;
    /* EFA caches registrations only for those who leave them to it. */
    if (strcmp(provider, "efa") != 0)
        hints->domain_attr->mr_mode |= FI_MR_LOCAL;
}

static bool ask_for(struct fi_info *hints, uint64_t caps, struct fi_info **offers)
{
    hints->caps = caps;
    return libfabric.getinfo(api_version(), NULL, NULL, 0, hints, offers) == 0;
}

int provider_choose(const struct nic_request *request, struct fi_info **choice, bool *guessed)
{
    if (!request->named && !any_file_matches(settings.devices))
        return onward_fail(ONWARD_ERR_UNSUPPORTED, "no fabric hardware: nothing matches %s",
                           settings.devices);
    int status = load();
    if (status != ONWARD_OK)
        return status;
    struct fi_info *hints = libfabric.dupinfo(NULL);
    if (!hints)
        return onward_fail(ONWARD_ERR_MEMORY, "asking libfabric: out of memory");

    /* Asking by name keeps the others still; `sockets` would look the host up in DNS. */
    char tried[256] = "";
    const struct fi_info *best = NULL;
    for (const char *const *name = settings.providers; *name && !best; name++) {
        struct fi_info *offers = NULL;
        state_terms(hints, *name);
        if (ask_for(hints, FI_TAGGED | FI_RMA, &offers) || ask_for(hints, FI_TAGGED, &offers))
            best = best_of(offers, request);
        if (best && !provider_is_software(best) && !*settings.domain && !request->cautious) {
            const struct fi_info *nearest = provider_nearest(best, request->local_rank);
            *guessed = nearest != best;
            best = nearest;
        }
        if (best && !(*choice = libfabric.dupinfo(best)))
            status = onward_fail(ONWARD_ERR_MEMORY, "asking libfabric: out of memory");
        libfabric.freeinfo(offers);
        size_t used = strlen(tried);
        snprintf(tried + used, sizeof tried - used, "%s%s", used ? "," : "", *name);
    }
    hints->fabric_attr->prov_name = NULL;
    libfabric.freeinfo(hints);
    if (best)
        return status;
    return onward_fail(ONWARD_ERR_UNSUPPORTED,
                       "libfabric has no suitable %s for btl_mx_provider=%s and btl_mx_domain=%s; "
                       "`fi_info -t FI_EP_RDM -c FI_TAGGED` lists what it has",
                       request->named ? "network" : "hardware", tried, settings.domain);
}
