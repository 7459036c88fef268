"""What each detector, the curve and the agent's question add on held-out callers, with an ideal VAD.

python -m perf.gains [FOLDER OF CALLS ...]
"""

import sys

import pandas as pd

import turnlab as tl
from tests.support.paths import SHARED
from turnlab import tuning

DATA = SHARED / "data"


def main():
    public = [DATA / "switchboard-ms98"] if DATA.is_dir() else []
    for source in ["demo", *public, *sys.argv[1:]]:
        corpus = tl.load(source)
        menu = tuning.sweep(corpus, None, today=1.0).menu()
        gains = pd.DataFrame(menu.attrs["gains"]).drop(columns="sentence")
        print(f"{corpus.title}\n{gains.round(2).to_string(index=False)}")
        rows = menu.loc[["today", "faster", "balanced"], ["cutoffs", "holds", "latency_mean"]]
        print(rows.round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
