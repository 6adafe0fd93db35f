on:
  workflow_call:
    inputs:
      default_container_image:
        default: "example.org/tests:1"
