#include <stdio.h>

#include "minivec.h"

int main(void) { return printf("minivec %s\n", minivec_version()) < 0; }
