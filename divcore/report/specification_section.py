"""The specification tables, above the results of each variant."""

from divcore.report.blocks import Block, Items, Section
from divcore.tables.files import RunTables
from divcore.tables.specifications import journal_tables


def specification_section(run: RunTables) -> Section:
    rows = run["specifications"]
    blocks: list[Block] = [] if rows.empty else list(journal_tables(rows))
    if blocks and len(written := rows[rows["formula"] != ""].drop_duplicates("dataset")):
        blocks.append(Items(list(zip(written["dataset"], written["formula"], strict=True))))
    return Section("Specifications", blocks)
