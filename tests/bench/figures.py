"""Turns the benchmark's runs into figures and tables."""
import statistics


def median(runs, key):
    return statistics.median(run[key] for run in runs)


def table(heading, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows]) + "\n"


def rate_and_spread(runs):
    rates = [run["rate"] for run in runs]
    digits = 1 if median(runs, "rate") < 100 else 0
    return f"{median(runs, 'rate'):,.{digits}f} ±{50 * (max(rates) - min(rates)) / (median(runs, 'rate') or 1):.0f}%"


def ratio(runs, top, bottom):
    return f"{median(runs[top], 'rate') / median(runs[bottom], 'rate'):.2f}" if top in runs and bottom in runs else ""
