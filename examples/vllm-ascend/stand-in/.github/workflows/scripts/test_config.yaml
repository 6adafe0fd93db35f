- name: everything
  tests: [tests/e2e/pull_request]
---
runner_mapping:
  tests/e2e/pull_request/one_card: {default: a2_x1}
  tests/e2e/pull_request/two_card: {default: a3_x2}
