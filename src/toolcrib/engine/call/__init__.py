"""What the phases of a call take and give: its plan, request, arguments, execution, outcome and record."""
