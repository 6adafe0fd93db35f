/* minivec: a tiny stand-in for a GPU library. All of it runs on the CPU. */
#ifndef MINIVEC_H
#define MINIVEC_H

#include <stddef.h>

/* libminivec: the same for every target. */
const char *minivec_version(void);
float minivec_sum(const float *x, size_t n);

/* libminivec-kernels: built once for each target. */
const char *minivec_target(void);
void minivec_scale(float *x, size_t n, float factor);

#endif
