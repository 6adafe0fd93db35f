// Stands in for rocRAND's tests. It checks what relgate gives a job, and uses no GPU.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string>

static std::string shown(const char* name) {
  const char* value = std::getenv(name);
  std::cout << name << "=" << (value ? value : "(not set)") << "\n";
  return value ? value : "";
}

TEST(StandIn, KnowsItsFamily) { EXPECT_EQ(shown("AMDGPU_FAMILIES"), "gfx94X-dcgpu"); }

#ifdef __SANITIZE_ADDRESS__
TEST(StandIn, HasTheAsanVariables) {
  EXPECT_EQ(shown("ASAN_OPTIONS"), "detect_odr_violation=0:quarantine_size_mb=600");
  EXPECT_EQ(shown("HSA_XNACK"), "1");
  EXPECT_EQ(access(shown("ASAN_SYMBOLIZER_PATH").c_str(), X_OK), 0);
}
#else
TEST(StandIn, HasNoAsanVariable) {
  for (const char* name : {"ASAN_OPTIONS", "HSA_XNACK", "ASAN_SYMBOLIZER_PATH"}) {
    EXPECT_EQ(shown(name), "");
  }
}
#endif
