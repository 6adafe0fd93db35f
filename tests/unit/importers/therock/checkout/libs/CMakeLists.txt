therock_cmake_subproject_declare(core COMPILER_TOOLCHAIN amd-llvm)
therock_cmake_subproject_declare(blas COMPILER_TOOLCHAIN amd-hip)
therock_cmake_subproject_declare(zip)

therock_provide_artifact(core DESCRIPTOR core.toml COMPONENTS lib)
therock_provide_artifact(blas DESCRIPTOR blas.toml COMPONENTS lib test)
therock_provide_artifact(zip DESCRIPTOR zip.toml COMPONENTS lib)
