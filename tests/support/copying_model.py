"""A fake video model that follows the script and daemon contracts, and starts quickly because it only copies clips.

Keywords in the prompt make it fail, unless the file `disable_failures` exists. Each call is logged to `calls.jsonl`.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path


def generate_video(prompt, output, **arguments):
    with Path("calls.jsonl").open("a") as call_log:
        call_log.write(json.dumps({"prompt": prompt, **arguments}) + "\n")
    keywords = [] if Path("disable_failures").exists() else prompt.split()
    if "TRUNCATE" in keywords:
        shutil.copy("truncated.mp4", output)
    if "CRASH" in keywords:
        sys.exit("out of memory")
    if "HANG" in keywords:
        Path("pid").write_text(str(os.getpid()))
        Path("pid").rename("hanging")  # A reader never sees this file empty.
        time.sleep(600)
    if "SLOW" in keywords:
        for step in range(15):
            print("step", step)
            time.sleep(0.2)
    shutil.copy(__file__ if "CORRUPT" in keywords else "clip.mp4", output)


if __name__ == "__main__":
    flags = {flag.removeprefix("--"): value for flag, value in zip(sys.argv[1::2], sys.argv[2::2], strict=True)}
    if "tasks_json" in flags:
        for task in json.loads(Path(flags["tasks_json"]).read_text()):
            generate_video(**task, devices=os.environ.get("CUDA_VISIBLE_DEVICES"), launch=os.environ.get("LAUNCH"))
    else:
        generate_video(**flags)
