import subprocess

subprocess.run(["ctest", "--test-dir", "build/bin"], check=True)
