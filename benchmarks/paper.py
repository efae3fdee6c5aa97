"""The paper's Tables 2 and 3 and Figure 3, under its preset, and its true K under the defaults.

./submit.sh benchmark paper [FIGURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measure import print_table
from tests.studies import TRUE_THETA, column, study

SETS = 20
STARTS = {"preset": {"preset": "paper"}, "default": {}}
# From Jung, Lee, Lee and Kim (2020): by true and fitted K, the means of β0, β1, β2 and ξ.
PUBLISHED = {
    5: {
        1: (-0.4018, 0.2552, 0.1661, 1.3224),
        2: (-0.4367, 0.3236, 0.1911, 1.4143),
        3: (-0.4609, 0.3882, 0.1937, 1.5403),
        4: (-0.4764, 0.4379, 0.1880, 1.6778),
        5: (-0.5089, 0.5011, 0.1892, 1.9825),
        6: (-0.5087, 0.5065, 0.1853, 1.9504),
        7: (-0.5137, 0.5075, 0.1927, 2.0239),
        10: (-0.5127, 0.4849, 0.1987, 1.9293),
        15: (-0.5133, 0.5039, 0.1924, 1.9856),
        20: (-0.5182, 0.5294, 0.1903, 2.0719),
        30: (-0.5140, 0.5101, 0.1878, 2.0169),
    },
    10: {
        1: (-0.3739, 0.1851, 0.1590, 1.3961),
        2: (-0.3953, 0.2569, 0.1661, 1.4982),
        3: (-0.4065, 0.2635, 0.1823, 1.5166),
        4: (-0.4199, 0.3232, 0.1805, 1.6095),
        5: (-0.4254, 0.3181, 0.1878, 1.6678),
        6: (-0.4387, 0.3879, 0.1777, 1.8071),
        7: (-0.4424, 0.3557, 0.1954, 1.8070),
        8: (-0.4454, 0.3699, 0.1954, 1.7999),
        9: (-0.4520, 0.3884, 0.1932, 1.8865),
        10: (-0.4601, 0.4196, 0.1914, 1.9601),
        11: (-0.4723, 0.4335, 0.1948, 2.1878),
        12: (-0.4619, 0.4207, 0.1927, 2.0064),
        15: (-0.4781, 0.4584, 0.1904, 2.2976),
        20: (-0.4809, 0.4615, 0.1885, 2.2798),
        30: (-0.4791, 0.4682, 0.1922, 2.3268),
        50: (-0.4746, 0.4441, 0.1950, 2.1066),
    },
}
PUBLISHED_SPREAD = {5: (0.0668, 0.0736, 0.1000, 0.5313), 10: (0.0675, 0.1117, 0.0403, 0.4880)}
SYMBOLS = ["β0", "β1", "β2", "ξ"]


def estimates(results):
    return np.column_stack([column(results, "paper", term) for term in TRUE_THETA])


def at_true_count(true, preset, default):
    """Distances are in Monte Carlo standard errors of the difference."""
    spread, ours = np.array(PUBLISHED_SPREAD[true]), preset.std(axis=0, ddof=1)
    from_paper = (preset.mean(axis=0) - PUBLISHED[true][true]) / np.sqrt(
        (spread**2 + ours**2) / SETS
    )
    errors = default - list(TRUE_THETA.values())
    errors[:, -1] = np.log(default[:, -1] / TRUE_THETA["dispersion"])
    from_truth = errors.mean(axis=0) / errors.std(axis=0, ddof=1) * np.sqrt(SETS)

    def spelled(means, deviations):
        return [
            f"{mean:.3f} ({deviation:.3f})"
            for mean, deviation in zip(means, deviations, strict=True)
        ]

    return [
        [true, "The paper", *spelled(PUBLISHED[true][true], spread)],
        [true, "`--preset paper`", *spelled(preset.mean(axis=0), ours)],
        [true, "its distance from the paper", *(f"{z:+.1f}" for z in from_paper)],
        [true, "The defaults", *spelled(default.mean(axis=0), default.std(axis=0, ddof=1))],
        [true, "its distance from the truth", *(f"{z:+.1f}" for z in from_truth)],
    ]


def main(figure_file="docs/figure-3.png"):
    figure, summary = Figure(figsize=(9, 3.2), layout="constrained"), []
    for axes, (true, published) in zip(figure.subplots(1, 2), PUBLISHED.items(), strict=True):
        results = {
            name: {k: study(SETS, {"topics": true}, topics=k, **start) for k in counts}
            for (name, start), counts in zip(STARTS.items(), (published, [true]), strict=True)
        }
        rows = [
            [
                k,
                *(
                    f"{p:.3f} / {o:.3f}"
                    for p, o in zip(
                        paper, estimates(results["preset"][k]).mean(axis=0), strict=True
                    )
                ),
            ]
            for k, paper in published.items()
        ]
        print(f"True K = {true}: the paper's means / ours under the preset\n")
        print_table(["K", *SYMBOLS], rows)
        summary += at_true_count(true, *(estimates(results[name][true]) for name in STARTS))
        for name, by_count in results.items():
            eaic = {k: np.mean([fit["eaic"] for fit in fits]) for k, fits in by_count.items()}
            found = sum(fit["rand_index"] > 0.97 for fit in by_count[true])
            stalled = sum(not fit["converged"] for fits in by_count.values() for fit in fits)
            print(
                f"{name}: lowest mean eAIC at K = {min(eaic, key=eaic.get)}; "
                f"true topics in {found} sets; {stalled} unconverged fits\n"
            )
            axes.plot(list(eaic), list(eaic.values()), marker="o", markersize=3, label=name)
        axes.axvline(true, color="grey", linestyle=":")
        axes.set(title=f"True K = {true}", xlabel="Fitted K", ylabel="Mean eAIC")
        axes.legend()
    print_table(["True K", "Mean (S.D.)", *SYMBOLS], summary)
    figure.savefig(figure_file, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
