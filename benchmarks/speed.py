"""Runs us and each peer in turn on this machine, and prints the ratios as a table."""

import json
import os
import re
import sys
from pathlib import Path

from timing import ON_ORT, OURS, PYTEST, on_the_bench, timed

from conformance.results import NOT_JUDGED, Run

PEERS = Path(__file__).resolve().parent / "peers"
RUNNER = [*PYTEST, "-c", os.devnull, str(PEERS / "onnx_runner.py")]


def median_of_three(command):
    return sorted(timed(command).seconds for _ in range(3))[1]


def last_run():
    return Run.load(Path("conformance-report"))


def rows():
    peer = timed(RUNNER)
    count = sum(map(int, re.findall(r"(\d+) (?:passed|failed|skipped)", peer.out.splitlines()[-1])))
    rate = count / peer.seconds
    peer_rate = f"ONNX's runner: {count:,} cases in {peer.seconds:.1f} s"

    ours = timed([*ON_ORT, "--suite", "operators"]).seconds
    judged = sum(row.verdict not in NOT_JUDGED for row in last_run().rows)
    yield (
        "Suite `operators` on ONNX Runtime",
        f"{judged:,} judged outputs in {ours:.1f} s",
        peer_rate,
        judged / ours / rate,
    )

    first, second = (
        timed([*ON_ORT, "--suite", "onnx"], XDG_CACHE_HOME=os.getcwd()).seconds for _ in range(2)
    )
    names = {f"test_{row.case.removeprefix('onnx/')}_cpu" for row in last_run().rows}
    Path("names").write_text("\n".join(names))
    same = timed(RUNNER, ONLY="names").seconds
    for which, ours in (("first", first), ("second", second)):
        yield (
            f"Suite `onnx`, {which} run",
            f"{ours:.1f} s",
            f"That runner on the same {len(names):,} cases: {same:.1f} s",
            same / ours,
        )

    ours = median_of_three([*ON_ORT, "-k", "operators/exp/float32/n67/ordinary"])
    one = median_of_three([*RUNNER, "-k", "test_exp_cpu"])
    yield "One case by name", f"{ours:.2f} s", f"That runner with -k: {one:.1f} s", one / ours

    ours = timed(
        [*OURS, "search", "--target", "onnxruntime", "--size", "5", "--cases", "6000"]
    ).seconds
    yield (
        "`search`, five-operator graphs",
        f"6,000 graphs in {ours:.1f} s",
        peer_rate,
        6000 / ours / rate,
    )

    for name in ("softmax", "matmul", "layer_norm"):
        mine, whole, fast = (
            json.loads(timed([sys.executable, PEERS / "gradient.py", way, name]).out)
            for way in ("ours", "whole", "fast")
        )
        catches = {True: "catches", False: "misses"}
        yield (
            f"Gradient of {name}, 10,000 elements",
            f"{mine[0] * 1e3:.1f} ms, {mine[1]:.0f} MiB more; {catches[mine[2]]} 1% off",
            f"gradcheck: {whole[0]:.1f} s, {whole[1]:,.0f} MiB more; "
            f"its fast mode {catches[fast[2]]} it",
            whole[0] / mine[0],
        )

    default = timed([*OURS, "run"], watch_memory=True)
    yield (
        "The default `conformance run`",
        f"{default.seconds:.0f} s, {default.gib:.1f} GiB",
        "",
        None,
    )
    for command in (["--help"], ["list", "targets"]):
        yield (
            f"`conformance {' '.join(command)}`",
            f"{median_of_three([*OURS, *command]):.2f} s",
            "",
            None,
        )


def main():
    print("| Work | Ours | Peer | Times faster |\n|---|---|---|---|")
    with on_the_bench():
        for work, ours, peer, ratio in rows():
            print(f"| {work} | {ours} | {peer} | {f'{ratio:,.1f}' if ratio else ''} |", flush=True)


if __name__ == "__main__":
    main()
