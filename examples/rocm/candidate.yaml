# The inputs of rockrel's multi_arch_release.yml, and three keys more. The plan derives the rest.
product: rocm
version: 10.1.0rc1
run_id: "21734509876"

release_type: prerelease
prerelease_version: "1"
linux_amdgpu_families: gfx94x
windows_amdgpu_families: none
ref: 89553ce3746eda74ade42557470d25e37c91b6f0
enable_quartz_tracking: true
