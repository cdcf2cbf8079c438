"""The table columns that identify the operator, filters, region and release of each result."""

from collections.abc import Sequence
from pathlib import Path

from ....compute import Operator
from ..outputs.layout import RECORD_DIRECTORY
from ..outputs.provenance import compute_analysis_hash
from ..outputs.records import Metadata

PROVENANCE_COLUMNS = ("result", "operator", "filters", "region", "version")
_HASH_LENGTH = 12
_NOT_RECORDED = "not recorded"


def get_provenance(metadata: Metadata) -> dict[str, str]:
    """Return the text of each of PROVENANCE_COLUMNS."""
    filters = ""
    if metadata.objects_hash:
        filters = metadata.filter_description or _NOT_RECORDED
    region = ""
    if metadata.region_identity:
        region = f"{metadata.region_description or _NOT_RECORDED} (hash {metadata.region_identity[:_HASH_LENGTH]})"
    return {
        "result": metadata.segmentation_name,
        "operator": get_operator_id(metadata.operator_digest),
        "filters": filters,
        "region": region,
        "version": metadata.version,
    }


def get_operator_id(operator_digest: str) -> str:
    """Return the value of the column "operator". Its prefix stops spreadsheets from parsing 1234e5 as a number."""
    return f"operator-{operator_digest[:_HASH_LENGTH]}"


def get_analysis_id(analysis_hash: str) -> str:
    """Return the value of the column "filters" for the results of an analysis."""
    return f"analysis-{analysis_hash[:_HASH_LENGTH]}"


def archive_operator(operator: Operator, operator_digest: str, output_directory: Path) -> None:
    """Save `operator` without its filters in the record directory, named after its id and that of any analysis."""
    stem = get_operator_id(operator_digest)
    if operator.analysis:
        stem += f"-{get_analysis_id(compute_analysis_hash(operator.analysis))}"
    path = output_directory / RECORD_DIRECTORY / f"{stem}.wop"
    path.parent.mkdir(exist_ok=True)
    operator.with_all_filters({}).save(path)


def describe_mixed_settings(records: Sequence[Metadata]) -> list[str]:
    """Return a warning if `records` were not all made with the same settings."""
    values_by_column = {
        "operator": {record.operator_digest for record in records},
        "filters": {get_provenance(record)["filters"] for record in records},
        "region": set(map(_get_region_setting, records)),
        "version": {record.version for record in records},
    }
    mixed_columns = [name for name, values in values_by_column.items() if len(values) > 1]
    if not mixed_columns:
        return []
    return [f"The tables mix results of different settings, as these columns show: {', '.join(mixed_columns)}."]


def _get_region_setting(record: Metadata) -> str:
    """Return a key for the region. A pattern with {name} is one setting, although its files differ in content."""
    if record.region_option != record.region_description:
        return record.region_option
    return record.region_identity
