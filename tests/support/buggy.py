"""A C program with one bug for each sanitizer. Its first argument picks the bug."""

import subprocess

SOURCE = """\
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
volatile int counter;
void *volatile kept;
int read_past_end(int n) { int *p = malloc(8); int v = p[n]; free(p); return v; }
void free_twice(void) { kept = malloc(1); free(kept); free(kept); }
void write_to_nowhere(void) { *(volatile int *)8 = 1; }
void leak_small(void) { kept = malloc(40); kept = 0; }
void leak_large(void) { kept = malloc(80); kept = 0; }
int add_too_much(int n) { return INT_MAX + n; }
void *bump(void *unused) { counter = 1; return unused; }
void race(void) { pthread_t t; pthread_create(&t, 0, bump, 0); usleep(50000); bump(0);
                  pthread_join(t, 0); }
void leak(void) { leak_small(); leak_large(); }
void wipe_stack(void) { volatile char junk[4096]; for (int i = 0; i < 4096; i++) junk[i] = 0; }
int main(int argc, char **argv) {
  if (!strcmp(argv[1], "overflow")) read_past_end(2);
  if (!strcmp(argv[1], "overflow-elsewhere")) read_past_end(3);
  if (!strcmp(argv[1], "double-free")) free_twice();
  if (!strcmp(argv[1], "segv")) write_to_nowhere();
  if (!strcmp(argv[1], "leak")) { leak(); wipe_stack(); }
  if (!strcmp(argv[1], "add")) add_too_much(argc);
  if (!strcmp(argv[1], "race")) race();
  return 0;
}
"""


def place_of(function):
    """Such as `bugs.c:8`."""
    lines = SOURCE.splitlines()
    return f"bugs.c:{next(n for n, line in enumerate(lines, 1) if f'{function}(' in line)}"


def compiled(compiler, *flags, source=SOURCE, folder):
    (folder / "bugs.c").write_text(source)
    subprocess.run([compiler, "-w", "-g", *flags, "bugs.c", "-o", "out"], cwd=folder, check=True)
    return (folder / "out").read_bytes()
