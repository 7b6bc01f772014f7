"""The benchmarks of map steps run, on made-up data in the layout of the public sets."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


def test_a_quick_run_without_peers_labels_and_matches_every_row(tmp_path, monkeypatch):
    products = "id,name\n" + "".join(f"{number},Kettle K{number:03}X\n" for number in range(300))
    files = {
        "banking77/train.csv": "text,category\n" + "".join(f"Message {n},topic_{n % 10}\n" for n in range(200)),
        "abt_buy/Abt.csv": products,
        "abt_buy/Buy.csv": products,
        "abt_buy/abt_buy_perfectMapping.csv": "idAbt,idBuy\n" + "".join(f"{n},{n}\n" for n in range(300)),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PLANACT_TEST_DATA", str(tmp_path))

    done = python("-m", "benchmarks", "labelling", "matching", "--quick", "--peers", "none")

    assert done.returncode == 0, done.stdout + done.stderr
    assert "| planact, `pack=1, reuse=False` | 200 |" in done.stdout
    assert "| items not shown their match, against all | 0.000 |" in done.stdout


def test_a_peer_can_name_no_host_but_the_mocks():
    """The events are only announced, so nothing is looked up even if the refusal is broken."""
    program = """
import sys
from benchmarks.contestants.offline import _refuse_other_hosts
sys.addaudithook(_refuse_other_hosts)
sys.audit("socket.connect", None, ("127.0.0.1", 1))
print("allowed")
sys.audit("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0)
"""
    done = python("-c", program)
    assert (done.stdout, "PermissionError" in done.stderr) == ("allowed\n", True)
