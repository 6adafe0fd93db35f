/* Usage: minivec-test --list | minivec-test REPORT.xml [SHARD SHARDS] */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "minivec.h"

static float *ones(size_t n) {
  float *x = malloc(n * sizeof *x);
  for (size_t i = 0; i < n; i++) x[i] = 1;
  return x;
}

static bool test_sum(size_t n) {
  float *x = ones(n);
  bool passed = minivec_sum(x, n) == n;
  free(x);
  return passed;
}

static bool test_scale(size_t n) {
  float *x = ones(n);
  minivec_scale(x, n, 3);
  bool passed = minivec_sum(x, n) == 3 * n;
  free(x);
  return passed;
}

static const struct test {
  const char *group;
  bool (*run)(size_t);
  size_t n;
} TESTS[] = {
    {"sum", test_sum, 1},      {"sum", test_sum, 96},     {"sum", test_sum, 4096},
    {"scale", test_scale, 64}, {"scale", test_scale, 4096}, {"scale", test_scale, 96},
};
static const int TEST_COUNT = sizeof TESTS / sizeof *TESTS;

/* In a process of its own, so that a crash fails one test and the report is still written. */
static bool passes(const struct test *test) {
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) exit(!test->run(test->n));
  int status;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static int run_shard(FILE *report, int shard, int shards) {
  int failures = 0;
  printf("minivec %s for %s, on the CPU\n", minivec_version(), minivec_target());
  fputs("<testsuite name=\"minivec\">\n", report);
  for (int i = shard - 1; i < TEST_COUNT; i += shards) {
    const struct test *test = &TESTS[i];
    bool passed = passes(test);
    failures += !passed;
    printf("%s %s.length_%zu\n", passed ? "ok    " : "FAILED", test->group, test->n);
    fprintf(report, "  <testcase classname=\"%s\" name=\"length_%zu\">%s</testcase>\n", test->group,
            test->n, passed ? "" : "<failure message=\"the test's process failed\"/>");
  }
  fputs("</testsuite>\n", report);
  return failures;
}

int main(int argc, char **argv) {
  if (argc == 2 && strcmp(argv[1], "--list") == 0) {
    for (int i = 0; i < TEST_COUNT; i++) printf("%s.length_%zu\n", TESTS[i].group, TESTS[i].n);
    return 0;
  }
  int shard = argc == 4 ? atoi(argv[2]) : 1, shards = argc == 4 ? atoi(argv[3]) : 1;
  if ((argc != 2 && argc != 4) || shard < 1 || shard > shards) {
    fputs("usage: minivec-test --list | minivec-test REPORT.xml [SHARD SHARDS]\n", stderr);
    return 2;
  }
  FILE *report = fopen(argv[1], "w");
  if (!report) {
    perror(argv[1]);
    return 2;
  }
  int failures = run_shard(report, shard, shards);
  return fclose(report) != 0 || failures > 0;
}
