import subprocess

subprocess.run(["build/bin/check-files"], check=True)
