"""Made-up listings with units, a date and a name, and one model of them for all tests."""

import fcntl

import numpy as np
import pandas as pd

import noskew

LISTING = {
    "name": "Honda City Sport 1.5",
    "driven": "51,000 mi.",
    "economy": "18.2 kmpl",
    "listed": "25/03/2023 08:30",
    "fuel": "Petrol",
}
MAKES = {"Maruti Swift": 0, "Honda City": 8000, "BMW X5": 30000, "Лада Нива": -5000, "比亚迪": 4000}


def listings(rows=900, seed=0):
    random = np.random.default_rng(seed)
    makes = random.choice(list(MAKES), rows)
    trims = random.choice(["VDI", "LXI", "Sport"], rows)
    litres = random.integers(10, 40, rows) / 10
    miles = random.integers(500, 250_000, rows)
    is_gas = random.random(rows) < 0.3
    listed = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(500 * 24, size=rows), "h")
    price = 60_000 - miles / 10 + 4000 * litres + pd.Series(makes).map(MAKES) + 6000 * is_gas
    price += 5000 * (listed.hour >= 7) + random.normal(0, 300, rows)
    frame = pd.DataFrame(
        {
            "ref": [f"AD-{number:x}7" for number in random.integers(16**8, size=rows)],
            "name": [" ".join(map(str, each)) for each in zip(makes, trims, litres, strict=True)],
            "driven": [f"{each:,} mi." for each in miles],
            "economy": [
                f"{random.integers(100, 300) / 10} {'km/kg' if gas else 'kmpl'}" for gas in is_gas
            ],
            "listed": listed.strftime("%d/%m/%Y %H:%M"),
            "fuel": random.choice(["Petrol", "Diesel"], rows),
            "price": [f"{each:,.0f} kr" for each in price],
        }
    )
    frame.loc[random.random(rows) < 0.03, "economy"] = None
    frame.loc[random.random(rows) < 0.03, "listed"] = None
    return frame


def tensors(records):
    """As a request to /v2."""
    shape = {"datatype": "BYTES", "shape": [len(records)]}
    return {"inputs": [{"name": k, "data": [x[k] for x in records], **shape} for k in LISTING]}


def trained(models):
    """A models folder beside the given one, with the model `listings`, which is trained once."""
    folder = models.with_name("listing-models")
    with models.with_name("listing-models.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "listings" / "1").exists():
            noskew.train(listings(), target="price", name="listings", models=folder)
    return folder
