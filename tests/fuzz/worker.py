"""One target under one Python. `python -m tests.fuzz` starts this, with one of:

fuzz TARGET CORPUS FINDINGS SECONDS   grow the corpus, and save each input that is a finding
replay TARGET FOLDER...               print each input's verdict, as one JSON object
"""

import hashlib
import importlib
import json
import sys
import time
import traceback
from pathlib import Path

# Of processor time, so that a busy machine makes no finding. The largest input is about 70 KiB.
SLOW_SECONDS = 1
# The last makes it favour quick inputs, or those with long repeats would take nearly all of its time.
_FLAGS = ["-max_len=6000", "-timeout=120", "-print_final_stats=1", "-entropic_scale_per_exec_time=1"]
_TOKENS = [*'{}[]",:', "null", "true", "NaN", "Infinity", "1e999", "-0", "\\u0000", "\\ud800", '"needs":["x"],', "=="]


def judge(target, data):
    """Return what the target makes of an input: `accepted DIGEST`, `refused CODE` or `crashed WHERE`."""
    try:
        result = target.run(data)
    except target.REFUSAL as refusal:
        return f"refused {refusal.code}"
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"crashed {type(error).__name__}-{Path(place.filename).stem}-{place.name.strip('<>')}"
    # `ascii`, because which characters `repr` escapes depends on the Unicode version.
    return f"accepted {hashlib.sha256(ascii(result).encode()).hexdigest()[:16]}"


def timed(target, data):
    started = time.process_time()
    verdict = judge(target, data)
    return verdict, time.process_time() - started


def fuzz(name, corpus, findings, seconds):
    import atheris

    with atheris.instrument_imports(include=["agent_bridge", "tarfile", "zipfile"]):
        target = importlib.import_module(f"tests.fuzz.targets.{name}")
        # This also loads, and so instruments, whatever the target imports only when it is needed.
        for seed in target.seeds():
            judge(target, seed)
            Path(corpus, hashlib.sha1(seed).hexdigest()).write_bytes(seed)

    def test_one(data):
        verdict, spent = timed(target, data)
        if verdict.startswith("crashed"):
            keep(verdict.replace(" ", "-"), data)
        elif spent > SLOW_SECONDS:
            keep(f"slow-{hashlib.sha1(data).hexdigest()[:12]}", data)

    def keep(label, data):
        """Save the shortest input of each kind, and go on, so that one finding does not hide the next."""
        path = Path(findings, label)
        if not path.exists() or len(data) < path.stat().st_size:
            path.write_bytes(data)

    dictionary = Path(f"{corpus}.dict")
    dictionary.write_text("".join('"' + "".join(f"\\x{ord(c):02x}" for c in token) + '"\n' for token in _TOKENS))
    flags = [f"-max_total_time={seconds}", f"-dict={dictionary}", f"-artifact_prefix={findings}/"]
    atheris.Setup([name, corpus, *flags, *_FLAGS], test_one)
    atheris.Fuzz()


def replay(name, *folders):
    target = importlib.import_module(f"tests.fuzz.targets.{name}")
    paths = sorted(path for folder in folders for path in Path(folder).iterdir())
    print(json.dumps({str(path): timed(target, path.read_bytes()) for path in paths}))


if __name__ == "__main__":
    {"fuzz": fuzz, "replay": replay}[sys.argv[1]](*sys.argv[2:])
