"""The table of limits gives the defaults that the settings have."""

from pathlib import Path

import pytest

from tricklefit.limits import MIB
from tricklefit.settings import Settings

TABLE = (Path(__file__).parents[2] / "docs/limits.md").read_text()


@pytest.mark.parametrize(
    "name", [name for name in Settings.model_fields if "max_" in name or "bytes" in name]
)
def test_a_limit_with_an_option_is_listed_with_its_default(name):
    default = Settings.model_fields[name].default
    shown = f"{default // MIB} MiB".replace("1024 MiB", "1 GiB") if "bytes" in name else f"{default:,}"
    assert f"{shown}, `--{name.replace('_', '-')}`" in TABLE
