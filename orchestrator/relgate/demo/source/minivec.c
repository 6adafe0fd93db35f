#include "minivec.h"

const char *minivec_version(void) { return VERSION; }

float minivec_sum(const float *x, size_t n) {
  float sum = 0;
  for (size_t i = 0; i < n; i++) sum += x[i];
  return sum;
}
