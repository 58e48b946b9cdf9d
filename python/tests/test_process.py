"""How the package behaves as its process forks, exits and collects garbage."""

import gc
import subprocess
import sys
import weakref

import pytest

from tokendraw import Sampler, Vocabulary

START = """
import os, sys, threading, time
import numpy as np
from tokendraw import Batch, Sampler, Vocabulary
rows = np.zeros((8, 100_000), np.float32)
"""


def run(code):
    command = [sys.executable, "-W", "ignore", "-c", START + code]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.mark.parametrize(
    "call",
    [
        "sampler.sample(rows[0])",
        "batch.sample(rows)",
        "batch.draw(rows, kept=3)",
        "Sampler(2, vocabulary=slow, bad_words=['a'])",
    ],
)
def test_exit_while_a_daemon_thread_works(call):
    run(f"""
sampler = Sampler(100_000, typical_p=0.9)
batch = Batch([sampler] * 8, threads=2)
slow = Vocabulary("ab", lambda text: time.sleep(0.001) or [0])

class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)

def work():
    while True:
        {call}

# This keeps the interpreter in its last phase until the thread has asked for the GIL.
sys.modules["slow_to_go"] = SlowToGo()
threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)
""")


@pytest.mark.parametrize("threads", [2, 4])
@pytest.mark.parametrize("work", ["pass", "batch.sample(rows)"])
def test_a_forked_child_exits_cleanly(threads, work):
    lines = run(f"""
batch = Batch([Sampler(100_000, typical_p=0.9)] * 8, threads={threads})
batch.sample(rows)
if os.fork() == 0:
    {work}
    sys.exit()
print(os.wait()[1])
""")
    assert lines == ["0"]


def test_forked_children_write_their_own_texts():
    lines = run("""
Sampler(5).seed
sampler = Sampler(100_000)
for _ in range(4):
    if os.fork() == 0:
        print([sampler.sample(row) for row in rows], flush=True)
        os._exit(0)
    os.wait()
""")
    assert len(set(lines)) == 4


def test_a_vocabulary_that_calls_its_owner_is_collected():
    class Owner:
        def __init__(self):
            self.vocabulary = Vocabulary(["a", "b"], self.tokenize)

        def tokenize(self, text):
            return [1]

    owner = Owner()
    assert Sampler(2, vocabulary=owner.vocabulary, bad_words=["b"]).sample([0.0, 99.0]) == 0
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None
