"""A synthetic ad log with known structure, for demos and tests."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

START = int(np.datetime64("2025-03-03", "s").astype(np.int64))  # a Monday
DEVICES = ("phone", "desktop", "tablet", "tv")
COUNTRIES = ("US", "DE", "GB", "FR", "BR", "IN", "JP", "CA", "ES", "MX", "AU", "NA")
SLOT_BIAS = (0.5, 0.0, -0.3, -0.6)
"""What slots 1 to 4 add to the logit."""

_SITES, _ADVERTISERS = 60, 25
_ADS_PER_DAY, _AD_LIFE_DAYS = 15, 8
_RANK = 3  # of each planted interaction
_WORLD, _DRIFT, _ADS, _ROWS = range(4)  # independent random streams


def ad_log(
    days: int,
    rows_per_day: int,
    *,
    drift: float = 0.15,
    seed: int = 0,
    first_day: int = 0,
    click_rate: float = 0.1,
    truth: bool = False,
) -> pa.Table:
    """Ad impressions in time order.

    The logit of a click sums an effect for each site, ad, advertiser, device and country; site by
    advertiser and device by advertiser interactions; terms in price, views and hour; and the
    slot's bias. Fifteen ads are born each day and run for eight.

    Args:
        days: How many days to write.
        rows_per_day: Rows in each.
        drift: How far each effect moves in a day, in its own standard deviations.
        seed: Fixes the world. A given day has the same rows whichever days are asked for with it.
        first_day: Days since 3 March 2025.
        click_rate: About what share of rows is clicked.
        truth: Add each row's true probability as the column `probability`.
    """
    traits = _random(seed, _WORLD).standard_normal(_Traits.SHAPE)
    kept = np.sqrt(max(0.0, 1 - drift**2))  # so that effects keep their spread as they move
    tables = []
    for day in range(first_day + days):
        if day >= first_day:
            tables.append(_day(day, rows_per_day, _Traits(traits), seed, click_rate))
        traits = kept * traits + drift * _random(seed, _DRIFT, day).standard_normal(traits.shape)
    table = pa.concat_tables(tables).combine_chunks()
    return table if truth else table.drop_columns("probability")


@dataclass(frozen=True)
class _Traits:
    """For each site, advertiser, device and country: its own effect, then its tastes."""

    SHAPE = (4, max(_SITES, _ADVERTISERS), 1 + _RANK)
    values: np.ndarray

    def logit(self, *members: np.ndarray) -> np.ndarray:
        site, advertiser, device, country = (
            traits[member] for traits, member in zip(self.values, members, strict=True)
        )
        effects = 0.45 * site[:, 0] + 0.35 * advertiser[:, 0] + 0.25 * (device + country)[:, 0]
        affinity = ((0.3 * site + 0.2 * device) * advertiser)[:, 1:].sum(axis=1)
        return effects + affinity


def _day(day: int, rows: int, traits: _Traits, seed: int, click_rate: float) -> pa.Table:
    random = _random(seed, _ROWS, day)
    second = np.sort(random.integers(0, 86_400, rows))
    site, device, country = (_popular(random, n, rows) for n in (_SITES, 4, len(COUNTRIES)))
    appeal, owner, base_price = _running_ads(day, seed)
    ad = random.integers(0, len(appeal), rows)
    price = np.round(base_price[ad] * random.lognormal(0, 0.3, rows), 2)
    views = random.geometric(0.3, rows) - 1
    slot = random.integers(0, len(SLOT_BIAS), rows)

    logit = traits.logit(site, owner[ad], device, country) + appeal[ad] + np.take(SLOT_BIAS, slot)
    logit += -0.25 * np.log(price / 20) - 0.3 * np.log1p(views)
    logit += 0.2 * np.sin(2 * np.pi * (second / 86_400 - 0.55))
    probability = _sigmoid(logit + _intercept(logit, click_rate))
    first_ad = day * _ADS_PER_DAY
    return pa.table({
        "time": pa.array(START + day * 86_400 + second, pa.timestamp("s")),
        "click": (random.random(rows) < probability).astype(np.int8),
        "site": _named([f"site-{n}.example" for n in range(_SITES)], site),
        "ad": _named([f"ad-{first_ad + n}" for n in range(len(appeal))], ad),
        "advertiser": _named([f"brand-{n}" for n in range(_ADVERTISERS)], owner[ad]),
        "device": _named(DEVICES, device),
        "country": _named(COUNTRIES, country),
        "price": price,
        "views": views,
        "slot": slot + 1,
        "probability": probability,
    })  # fmt: skip


def _running_ads(day: int, seed: int) -> tuple[np.ndarray, ...]:
    """The appeal, advertiser and usual price of each ad that runs on a day, oldest first."""
    cohorts = []
    for cohort in range(day, day + _AD_LIFE_DAYS):
        random = _random(seed, _ADS, cohort)
        appeal = random.normal(0, 0.45, _ADS_PER_DAY)
        owner = random.integers(0, _ADVERTISERS, _ADS_PER_DAY)
        cohorts.append((appeal, owner, random.lognormal(np.log(20), 0.7, _ADS_PER_DAY)))
    return tuple(map(np.concatenate, zip(*cohorts, strict=True)))


def _intercept(logit: np.ndarray, click_rate: float) -> float:
    """The shift that gives the click rate, by Newton's method."""
    shift = np.log(click_rate / (1 - click_rate)) - logit.mean()
    for _ in range(4):
        probability = _sigmoid(logit + shift)
        shift -= (probability.mean() - click_rate) / (probability * (1 - probability)).mean()
    return float(shift)


def _sigmoid(logit: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logit))


def _popular(random: np.random.Generator, count: int, rows: int) -> np.ndarray:
    weights = 1 / np.arange(2, count + 2)
    return random.choice(count, rows, p=weights / weights.sum())


def _named(names: tuple[str, ...] | list[str], members: np.ndarray) -> pa.Array:
    return pa.array(names).take(members)


def _random(seed: int, stream: int, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, stream, index])
