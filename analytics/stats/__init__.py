"""The statistics behind the reports, finished from sums that ClickHouse has made."""
