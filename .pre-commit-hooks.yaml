- id: relgate-lint
  name: relgate lint
  description: Find duplicate keys, missing tests and dead dependencies in a Buildkite pipeline.
  language: python
  entry: relgate lint --tree .
  # Moving a test breaks a pipeline that the commit does not touch, so the hook always runs.
  args: [.buildkite/test-amd.yaml]
  pass_filenames: false
  always_run: true
