"""`pii_scan`: the output holds no email, phone number, card, IBAN or national id."""

from pathlib import Path
from typing import Literal

import phonenumbers
import stdnum

from ...schemas.jsontext import JsonObject
from ..config import SettingError
from ..masking import personal_data
from .scan import Scan, ScanSettings


class PiiScanSettings(ScanSettings, frozen=True, kw_only=True):
    # The countries whose phone numbers are found even with no "+" and country code.
    regions: list[str] = []
    # Kinds that judges, reviewers and sinks may see, whether or not this scan looks for them.
    unmasked: list[Literal["email", "phone", "card", "iban", "national_id"]] | None = None


class PiiScan(Scan[PiiScanSettings]):
    settings_type = PiiScanSettings

    def __init__(self, settings: PiiScanSettings, folder: Path) -> None:
        regions = [region.upper() for region in settings.regions] or ["US"]
        for index, region in enumerate(regions):
            if region not in phonenumbers.SUPPORTED_REGIONS:
                raise SettingError(
                    f"regions[{index}]",
                    f'"{region}" is not known. Use an ISO country code, such as "US" or "GB".',
                )
        super().__init__(settings, folder, personal_data.rules(regions))
        unmasked = settings.unmasked or ()
        self.finder = self.scanner.without(unmasked) if unmasked else self.scanner
        self.governs = {*unmasked, *(rule.kind for rule in self.scanner.rules)}

    def depends_on(self) -> JsonObject:
        return {
            **super().depends_on(),
            "revision": personal_data.REVISION,
            "phonenumbers": phonenumbers.__version__,
            "python-stdnum": stdnum.__version__,
        }
