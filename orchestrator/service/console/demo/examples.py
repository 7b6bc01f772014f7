"""The jobs that the demo offers on its first page."""

from planact.service.console.context import Example
from planact.service.console.demo.rows import invoice_files, mails_file
from planact.service.console.demo.team import CLASSIFY, INVESTIGATE, REFUND

EXAMPLES = [
    Example(
        "Turn 120 mails in a spreadsheet into a workbook",
        "Look at a sample, correct it, and go on. Then open a doubted amount at its source.",
        fields={
            "text": "Name this mail's topic, and give the order's number and what was paid.",
            "columns": "topic: delivery|fault|billing\norder: integer\npaid: number",
            "sample": "6",
        },
        files={"mails.csv": mails_file()},
    ),
    Example(
        "Read a folder of 18 invoices",
        "Each value leads to its place in the file. Run it twice, and the answers are reused.",
        fields={"text": "Read this invoice.", "columns": "supplier\ntotal: number\ndue: date", "sample": "0"},
        files=invoice_files(),
    ),
    Example(INVESTIGATE, "Parallel tasks, a repair and a second round."),
    Example(CLASSIFY, "A forecast, and SQL over the results."),
    Example(REFUND, "A batch of approvals, and a call that you can edit."),
]
