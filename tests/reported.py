"""A small library with planted faults, and cases that show them, for the tests of the reports."""

from harness import conformance, write

from conformance.results import Row, Run

HOSTILE = '=cmd|"x"</script><img src=x onerror=alert(1)> `a` [b](c) @d ]]>&amp;'

ADAPTERS = f"""
    import numpy as np
    from conformance import Adapter

    class Good(Adapter):
        name = "good"
        ops = {{
            "exp": lambda x: np.exp(x.astype("f8")).astype(x.dtype),
            "sin": lambda x: np.sin(x.astype("f8")).astype(x.dtype),
            "sqrt": np.sqrt,
            "floor": np.floor,
            "matmul": np.matmul,
            "multiply": np.multiply,
        }}

        def versions(self):
            return {{"library": "1.0"}}

    def refuse(x):
        raise RuntimeError({HOSTILE!r} + "\\x1b[2J\\x00")

    def spoil_a_corner(a, b):
        y = a @ b
        y[-1, -1] += 1
        return y

    class Bad(Good):
        name = "bad"
        ops = {{
            "exp": lambda x: Good.ops["exp"](x) * np.where(x > 2, 1.01, 1).astype(x.dtype),
            "sin": refuse,
            "sqrt": np.sqrt,
            "matmul": spoil_a_corner,
            "multiply": lambda a, b: a * b * np.float32(1.01),
        }}

        def versions(self):
            return {{"library": "2.0"}}
"""

CASES = f"""
    format = 1

    [[case]]
    id = "t/sqrt"
    program = "y = sqrt(x)"
    inputs.x = {{ values = [1, 2, 3] }}

    [[case]]
    id = "t/exp"
    program = "y = exp(x)"
    inputs.x = {{ shape = [8], ramp = [-4, 1] }}
    also = ["float64"]

    [[case]]
    id = '{HOSTILE}'
    source = '{HOSTILE}'
    program = '''y = sin(x)  # {HOSTILE}'''
    inputs.x = {{ values = [1] }}

    [[case]]
    id = "t/floor"
    program = "y = floor(x)"
    inputs.x = {{ values = [1.5] }}

    [[case]]
    id = "t/matmul"
    program = "y = a @ b"
    inputs.a = {{ shape = [3, 2], ramp = [1, 1] }}
    inputs.b = {{ shape = [2, 4], ramp = [1, 1] }}

    [[case]]
    id = "t/loop"
    program = '''
    for _ in range(20):
        w = w * 0.5
        losses = record(w)
    '''
    inputs.w = {{ shape = [], fill = 8 }}
"""

GOOD, BAD = ("--target", "library.py:Good"), ("--target", "library.py:Bad")


def run(folder, *arguments, out="conformance-report"):
    write(folder / "library.py", ADAPTERS)
    write(folder / "t.cases.toml", CASES)
    done = conformance(folder, "run", "t.cases.toml", "--jobs", 1, "--out", out, *arguments)
    done.report = folder / out
    return done


def row(case="c", verdict="pass", **changes):
    return Row(case, "s", "exp", "float32", "t", "y", "value", "native", verdict)._replace(
        **changes
    )


def run_of(*rows, version="1.0", **parts):
    about = {"versions": {"library": version}, "settings": {}}
    return Run(list(rows), targets={row.target: about for row in rows}, **parts)
