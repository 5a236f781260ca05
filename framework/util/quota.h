#ifndef OW_QUOTA_H
#define OW_QUOTA_H

/* onward_cpu_quota(), with `root` before every path that it reads. */
double ow_cpu_quota_under(const char *root);

#endif
