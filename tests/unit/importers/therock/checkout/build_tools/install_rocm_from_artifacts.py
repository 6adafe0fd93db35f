import fetch_artifacts


def main(arguments):
    own = ["blas_lib", "blas_test"] if "--blas" in arguments else []
    fetch_artifacts.main(["--dry-run", "core_lib", *own])
