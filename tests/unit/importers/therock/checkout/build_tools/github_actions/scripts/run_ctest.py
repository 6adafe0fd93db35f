import os
import subprocess

os.environ["PATH"] += f":{os.environ['THEROCK_BIN_DIR']}"
subprocess.run(["ctest", "--test-dir", "build/bin"], check=True)
